"""What a plug-in subclasses and uses. It should import nothing else of this package. See docs/plugins.md."""

from etl_assets.core.errors import Failed, Held, PipelineError
from etl_assets.core.names import LINE
from etl_assets.core.problems import problems
from etl_assets.destinations.contract import Destination, Holding, Payload, Receipt, Written
from etl_assets.destinations.files.base import File
from etl_assets.destinations.publisher import Change, Publisher
from etl_assets.formats.content import Content, Format
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.kinds import TextFormat
from etl_assets.formats.layers import Layer, Packed
from etl_assets.formats.reading import Reading
from etl_assets.formats.text import utf8_blocks
from etl_assets.sources.contract import Location, Offer, Source
from etl_assets.sources.pattern import Pattern
from etl_assets.steps.base import Context, OnColumns, Step

__all__ = [
    "LINE",
    "Change",
    "Chunk",
    "Content",
    "Context",
    "Destination",
    "Failed",
    "File",
    "FileInfo",
    "Format",
    "Held",
    "Holding",
    "Layer",
    "Layout",
    "Location",
    "Offer",
    "OnColumns",
    "Packed",
    "Pattern",
    "Payload",
    "PipelineError",
    "Publisher",
    "Reading",
    "Receipt",
    "Source",
    "Step",
    "TextFormat",
    "Written",
    "problems",
    "utf8_blocks",
]

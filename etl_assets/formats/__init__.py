"""Turns a file's bytes into chunks of text rows, each with the line that it came from."""

from etl_assets.formats.json_values import OBJECT, json_elements, json_objects
from etl_assets.formats.reader import read
from etl_assets.formats.typed import frame_chunk

__all__ = ["OBJECT", "frame_chunk", "json_elements", "json_objects", "read"]

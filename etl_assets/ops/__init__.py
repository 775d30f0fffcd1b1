from etl_assets.nodes.base import Flow
from etl_assets.nodes.kinds import Bulker, DeBulker, Extractor, Filter, Loader, Transformer
from etl_assets.nodes.lifecycle import NodeException
from etl_assets.nodes.stream import NodeStats

"""The addresses of Dagster's pages."""

from urllib.parse import quote, urlencode

from etl_assets.orchestration.partitions import key_for
from etl_assets.orchestration.specs import asset_key
from etl_assets.pipeline.declaration import Pipeline


def partitions_path(pipeline: Pipeline, batch: str | None) -> str:
    """The partitions of the load asset, with the batch's chosen."""
    query = {"view": "partitions"} | ({"partition": key_for(batch)} if batch else {})
    return f"/assets/{'/'.join(map(quote, asset_key(pipeline, 'load').path))}?{urlencode(query, quote_via=quote)}"

"""Where rows go: files and tables, each of which changes in one step."""

from etl_assets.destinations.catalogue import parse_destination

__all__ = ["parse_destination"]

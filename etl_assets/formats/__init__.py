"""Turns a file's bytes into chunks of text rows, each with the line that it came from."""

from etl_assets.formats.json_values import OBJECT, json_elements, json_objects
from etl_assets.formats.reader import read
from etl_assets.formats.typed import users_chunk

__all__ = ["OBJECT", "json_elements", "json_objects", "read", "users_chunk"]

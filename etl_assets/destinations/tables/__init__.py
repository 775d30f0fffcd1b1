"""Destinations that are a table in a database."""

"""Destinations that are one file for each batch."""

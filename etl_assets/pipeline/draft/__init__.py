"""Drafts a pipeline file from a sample."""

from etl_assets.pipeline.draft.writing import draft

__all__ = ["draft"]

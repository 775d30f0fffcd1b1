"""Drafts a pipeline file from samples, for `etl init`.

`writing.draft` leads through it. `parts` unpacks the files and chooses their tables, `detection` finds the keys of
`extract` for each, `validation` finds the columns and totals, and `writing` puts them into YAML. All of them fill in a
`Sample`, and try each guess with the real readers and converters.
"""

from etl_assets.pipeline.draft.writing import draft

__all__ = ["draft"]

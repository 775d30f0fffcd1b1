"""Pipelines as Dagster definitions. Nothing here decides what is loaded: it translates to and from the engine."""

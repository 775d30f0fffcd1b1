"""Runs batches. Start with `run`, which says what a run does, and `attempt`, which takes a delivery through the stages."""

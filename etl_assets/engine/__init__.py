"""Runs batches. Start with `run`, and go on to `attempt`, which takes one delivery through the stages."""

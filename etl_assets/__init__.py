"""Batch files in, through six stages and a quality gate, with every record accounted for."""

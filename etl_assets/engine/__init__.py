"""The six stages, the gate, and the one path by which a batch is run."""

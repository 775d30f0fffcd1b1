"""What an operator does beside running batches: status, trace, undo, release and prune."""

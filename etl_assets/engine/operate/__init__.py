"""What an operator does beside running batches: status, trace, undo, release, amend and prune."""

"""Unusual batches: those whose figures are far from the figures of the feed's last loaded batches."""

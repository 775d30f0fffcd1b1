"""What every layer shares: errors, counts, problems, and the means to move rows."""

"""Every step, and the one loop that applies and counts them."""

"""Runs the product and its peers in turn on generated input. See docs/performance.md."""

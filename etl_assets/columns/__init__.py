"""Declared columns: how text becomes typed values, and the rules that those must meet."""

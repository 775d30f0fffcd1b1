"""The declaration of a pipeline, and its loader."""

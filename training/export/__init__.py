"""A finished run as a transformers model."""

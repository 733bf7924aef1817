"""Labelled tasks: their files, and the examples in them."""

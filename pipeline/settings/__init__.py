"""Typed settings, and how they are read from files, flags and the workspace."""

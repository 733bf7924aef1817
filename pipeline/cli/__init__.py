"""The `wenmai` command."""

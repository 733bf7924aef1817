"""A release's corpus files, manifest and report."""

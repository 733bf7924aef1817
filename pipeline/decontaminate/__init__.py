"""Documents that hold evaluation examples."""

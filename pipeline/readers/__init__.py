"""From files to raw records, the same for input and for reference text."""

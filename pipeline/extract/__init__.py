"""From raw records to documents."""

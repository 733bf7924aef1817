"""Lines that recur across documents, such as the boilerplate that extraction missed."""

"""How a window of tokens becomes a training example."""

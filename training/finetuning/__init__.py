"""Fine-tunes any transformers model on a labelled task, scores it, and predicts with it."""

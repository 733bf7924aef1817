"""Language models of the reference text, and sampling by their perplexity."""

"""The tokenizer, and shards in Megatron's format."""

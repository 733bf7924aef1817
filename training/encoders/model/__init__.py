"""The network, from Megatron's parallel matrices."""

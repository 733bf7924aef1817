"""Sizes that the trained model and its export must agree on."""

NORM_EPSILON = 1e-6
POSITION_BUCKETS, FARTHEST_POSITION = 32, 128  # T5's relative positions
ROTARY_BASE = 10_000  # the GPT's rotary positions
STACKS = ("encoder", "decoder")

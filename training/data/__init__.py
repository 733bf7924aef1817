"""From shards to batches. Example number i is the same under any layout, and after any resume."""

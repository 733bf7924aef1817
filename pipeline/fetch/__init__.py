"""From the user's paths to a batch of parts."""

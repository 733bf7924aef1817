"""From a release, its annotations and the user's files to batches. An example is the same under any layout."""

"""One thin Spark job a stage: read, apply a pipeline function, shuffle, write."""

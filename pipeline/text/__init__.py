"""Text as arrays of code points, which is what the kernels read."""

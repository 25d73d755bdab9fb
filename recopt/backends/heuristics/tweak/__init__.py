"""Feature tweaking. Its kernels have a folder of their own, which keys their compiled code."""

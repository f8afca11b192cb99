"""Linear algebra and special functions. Only this layer picks a kernel by size or platform."""

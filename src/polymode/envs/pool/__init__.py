"""Worker processes that play simulators. Only `batch` may import JAX."""

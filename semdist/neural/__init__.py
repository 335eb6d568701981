"""What the networks of `composition` and `language` share. Only `runtime` imports JAX."""

"""Neural language models. Only `learning` imports JAX."""

"""Composition by networks that are trained on labelled texts. Only `learning` imports JAX."""

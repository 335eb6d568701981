"""Formats whose text comes in words and sentences: trees, CoNLL-U and tagged text."""

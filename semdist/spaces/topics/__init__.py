"""The parts of `lda`."""

"""Language models: n-gram, semantic and syntactic ones, and their interpolations."""

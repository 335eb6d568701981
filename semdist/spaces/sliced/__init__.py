"""A space for each period or group of documents, all on one set of axes."""

"""Values that are JSON objects."""

"""A query with a checkpoint that reads records as they come, and looks keys up in tables."""

"""Formats that declare the types of their columns. Each module yields Arrow batches."""

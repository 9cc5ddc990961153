"""Metadata records and the image that they build."""

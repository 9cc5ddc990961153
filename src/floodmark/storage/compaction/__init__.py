"""Compaction: keeping only the last record of each key."""

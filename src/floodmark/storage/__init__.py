"""Partition logs on disk: segments, indexes, epochs, producer state and recovery."""

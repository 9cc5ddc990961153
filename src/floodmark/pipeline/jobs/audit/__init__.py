"""Compares the replicas of partitions, by reading each one directly."""

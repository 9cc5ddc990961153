"""Clients that use groups, transactions and compaction, and check S9-S13 as they go."""

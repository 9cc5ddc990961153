"""Transactions: their coordinator, and what a partition's leader does for them."""

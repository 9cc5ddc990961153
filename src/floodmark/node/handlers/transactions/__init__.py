"""The requests of transactions."""

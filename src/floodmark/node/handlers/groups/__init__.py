"""The requests of consumer groups."""

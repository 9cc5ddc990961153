"""Wiring, lifecycle and the request handlers of one node."""

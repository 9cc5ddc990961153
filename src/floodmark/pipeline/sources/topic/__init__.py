"""Reads topics as typed tables."""

"""Fuzzers. Each has `trial(random)`, which raises at a fault, or returns what happened."""

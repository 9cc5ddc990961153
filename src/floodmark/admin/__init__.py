"""Operator actions over the wire."""

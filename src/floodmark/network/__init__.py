"""Framing, connections and the request client."""

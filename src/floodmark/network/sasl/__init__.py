"""SASL: the mechanisms, and both ends of the exchange that begins a connection."""

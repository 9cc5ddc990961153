"""The world that a node is handed: clock, random source, network and disk."""

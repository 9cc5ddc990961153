"""A web page for watching and debugging a cluster."""

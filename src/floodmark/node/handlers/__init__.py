"""One module for each request that a broker serves."""

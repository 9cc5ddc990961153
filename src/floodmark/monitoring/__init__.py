"""A node's metrics and health check, for Prometheus."""

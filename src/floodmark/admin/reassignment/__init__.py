"""Moving replicas between brokers: planning it, and seeing it through."""

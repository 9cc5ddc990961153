"""A broker's replicas: leading, following, fetchers and parked requests."""

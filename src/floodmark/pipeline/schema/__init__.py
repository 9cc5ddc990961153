"""The types of a topic's values: merging them, and keeping them in the cluster."""

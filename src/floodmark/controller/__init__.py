"""Cluster decisions. Each maps the image and a request to records and a reply."""

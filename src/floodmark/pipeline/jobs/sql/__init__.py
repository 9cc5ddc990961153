"""Spark SQL over topics."""

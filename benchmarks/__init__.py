"""Measures Floodmark beside Apache Kafka, in one run."""

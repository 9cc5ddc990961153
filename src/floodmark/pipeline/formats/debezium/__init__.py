"""Debezium's change events, read as the rows that they leave."""

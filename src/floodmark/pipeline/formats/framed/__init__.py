"""Avro, Protobuf and JSON Schema, in Confluent's frame and with schemas from a registry."""

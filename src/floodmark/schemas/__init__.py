"""Avro, Protobuf and JSON Schema: parsing, comparing and single values. No Spark, no HTTP."""

"""A Schema Registry with Confluent's REST API, whose state is the topic `_schemas`."""

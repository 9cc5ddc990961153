"""The commands that operate a running cluster, be it Floodmark's or Apache Kafka's."""

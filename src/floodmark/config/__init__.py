"""Settings, under Apache Kafka's names."""

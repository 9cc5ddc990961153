"""A Kafka client: connections, metadata, producing, fetching, offsets and transactions."""

"""A web page that shows replication live."""

"""The pipeline beside stock Spark, on one Floodmark cluster."""

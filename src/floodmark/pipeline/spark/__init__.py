"""Starts or joins Spark, and translates its errors. Only this package uses its private names."""

"""S3, as the driver uses it: settings, small objects and locks. Rows are left to Spark."""

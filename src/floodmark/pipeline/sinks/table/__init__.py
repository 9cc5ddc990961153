"""Delta and Iceberg tables. Spark writes the files, and the format's own library commits them."""

"""CSV files and workbooks, whose columns have no declared types.

The driver finds each file's header among its first rows (`header`). Tasks then read all rows and
count how each column's values are spelled (`survey`). From that the driver chooses the types
(`inference`), and a second pass rewrites the values so that Spark can cast them (`conversion`).
"""

"""Share groups, whose members take records from the same partitions and acknowledge each alone."""

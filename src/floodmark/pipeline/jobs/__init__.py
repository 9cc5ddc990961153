"""The commands' work. Each job names a source and a sink, and little else."""

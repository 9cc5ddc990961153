"""Writes a DataFrame to a topic exactly once: one transaction for each batch, the driver's own."""

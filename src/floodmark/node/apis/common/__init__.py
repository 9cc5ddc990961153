"""What several requests share."""

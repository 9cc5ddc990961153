"""What each view of the page shows, and what its buttons do."""

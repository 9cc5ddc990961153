"""What Floodmark alone does as the load grows: cost, memory and the event loop's longest turn."""

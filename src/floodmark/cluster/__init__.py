"""Node processes on this machine: start, stop and disturb them."""

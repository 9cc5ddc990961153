"""Real clients on real processes, while faults follow one another: `python -m tools.soak`."""

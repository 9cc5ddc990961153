"""Where rows come from. `source.py` has the interface."""

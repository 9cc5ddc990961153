"""Where rows go. `sink.py` has the interface."""

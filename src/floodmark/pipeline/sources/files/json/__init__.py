"""JSON and JSON Lines, whose objects go as they are written."""

"""How a topic's values are encoded."""

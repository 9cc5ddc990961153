"""Consumer groups under both protocols, and their committed offsets."""

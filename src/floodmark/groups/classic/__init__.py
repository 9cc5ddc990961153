"""The classic protocol, in which the members agree on an assignment among themselves."""

"""The consumer protocol, in which the coordinator assigns, and members change over one by one."""

"""What each request needs a right to, and how it is refused without one."""

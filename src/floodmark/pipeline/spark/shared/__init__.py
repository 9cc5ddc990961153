"""A local Spark that stays warm between commands.

A small server process owns the JVM. A command asks it for a session over a private Unix socket,
and then drives that session from its own process, as if it had started the JVM itself. So its
working folder, output, signals and locks stay its own. When the socket closes, for whatever
reason, the server cancels the command's work.
"""

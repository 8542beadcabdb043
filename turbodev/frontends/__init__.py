"""The ways to use a session: a terminal, or a script."""

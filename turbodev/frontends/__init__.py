"""The ways to use a session: a terminal, a script, or an editor."""

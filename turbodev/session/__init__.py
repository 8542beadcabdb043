"""All that a user can do with a session, and the only wiring."""

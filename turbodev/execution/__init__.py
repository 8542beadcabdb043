"""Running commands, directly or in a sandbox, so that nothing they start is left behind."""

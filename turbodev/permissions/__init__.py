"""Whether a call may run: rules, the command parser, and trust in a project."""

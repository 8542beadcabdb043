"""The REPL, and the tables and charts that the reporting commands draw."""

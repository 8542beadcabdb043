"""Front ends: the REPL, and plain output for scripts."""

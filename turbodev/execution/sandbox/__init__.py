"""A place for commands where they can change little but the project. See docs/sandbox.md."""

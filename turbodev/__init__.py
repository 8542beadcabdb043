"""A terminal coding agent that shows what fills its context window and what it costs."""

__version__ = "0.1.0"

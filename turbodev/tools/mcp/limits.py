"""How much of turbodev's time and memory an MCP server may take."""

CALL_SECONDS = 600.0
MOST_PAGES = 200  # of the list of tools
MAX_MESSAGE_BYTES = 32 * 1024 * 1024
TOO_LARGE = "it sent a message of more than 32 MB"

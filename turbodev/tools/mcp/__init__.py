"""MCP servers and their tools. Only client.py and what it imports load the SDK."""

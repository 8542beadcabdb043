"""A scripted server that speaks all three wire formats, and holds a client to their contracts."""

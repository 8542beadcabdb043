"""Work on files for the tools: finding, matching, patching, comparing and checking them."""

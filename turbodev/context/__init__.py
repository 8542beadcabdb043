"""What is in the window, and the steps that keep it small."""

"""What the model can call. toolbox.py chooses the tools to offer, and runner.py runs a call."""

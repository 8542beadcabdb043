"""From a tool call as the model wrote it to the call that it meant."""

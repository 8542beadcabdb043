"""OpenAI's chat completions, which most providers and local servers speak."""

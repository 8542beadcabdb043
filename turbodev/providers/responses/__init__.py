"""OpenAI's Responses API. Nothing is stored there, so each request holds the whole history."""

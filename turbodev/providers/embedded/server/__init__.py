"""The code of the engine's own process. Nothing here runs in turbodev's."""

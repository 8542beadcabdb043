"""Real parts for tests and benchmarks: a provider on loopback, a sandbox, a terminal."""

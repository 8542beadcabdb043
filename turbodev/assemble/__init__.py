"""Settings in, a ready agent out: the only wiring."""

"""Prices, caps, and the one door for model calls."""

"""Prices and caps, and the provider through which every model call is paid for."""

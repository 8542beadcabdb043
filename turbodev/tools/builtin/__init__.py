"""The tools that come with turbodev. registry.py lists them."""

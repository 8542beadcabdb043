"""`python -m turbodev`."""

from turbodev.cli import run

run()

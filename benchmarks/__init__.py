"""Measurements. Times are reported as ratios from one run, so that machines can be compared."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.support.box import Box
from tests.support.provider import Provider

missed = []


@contextmanager
def new_box():
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        box = Box(Path(folder), provider)
        with mock.patch.dict(os.environ, box.env, clear=True):
            yield box


def report(what, value, most=None, unit="×", detail=""):
    verdict = "" if most is None else f"{'within' if value <= most else 'MISSES'} {most}{unit}"
    if most is not None and value > most:
        missed.append(what)
    print(f"  {what:58} {value:7.2f}{unit:3} {verdict:14} {detail}".rstrip(), flush=True)

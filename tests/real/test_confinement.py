"""The confinement that the tests with a real model rely on."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.real


def succeeds(program, code):
    return subprocess.run([program, "-c", code], capture_output=True).returncode == 0


def test_only_the_box_can_be_written(box, confine, tmp_path_factory):
    python, outside = confine(command=sys.executable), tmp_path_factory.mktemp("outside")
    assert succeeds(python, f"open('{box.project}/made', 'w')") and box.read("made") == ""
    assert not succeeds(python, f"open('{outside}/made', 'w')")


def test_only_the_named_servers_can_be_reached(provider, confine):
    fetch = f"import urllib.request; urllib.request.urlopen('{provider.url}/models').read()"
    assert succeeds(confine(provider.url, command=sys.executable), fetch)
    assert not succeeds(confine(command=sys.executable), fetch)

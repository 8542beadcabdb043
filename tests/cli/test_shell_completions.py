"""The scripts in completions/, in their own shells."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.box import TURBODEV

SCRIPTS = Path(__file__).parents[2] / "completions"


def printed(box, *command):
    env = box.env | {"PATH": f"{Path(TURBODEV).parent}:{box.env['PATH']}"}
    done = subprocess.run(command, cwd=box.project, env=env, capture_output=True, text=True)
    return [line.partition("\t")[0] for line in done.stdout.splitlines()]


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("chat --add-dir li", "lib/"),
        ("ask --output-schema nam", "names.json"),
        ("sessions export k3f9 -o nam", "names.json"),
        ("ask --mode=pl", "--mode=plan"),
    ],
)
def test_fish_completes_the_value_of_an_option(box, typed, completed):
    box.write("lib/a", "")
    box.write("names.json", "")
    script = f"source '{SCRIPTS}/turbodev.fish'; complete --do-complete 'turbodev {typed}'"
    assert printed(box, "fish", "--no-config", "-c", script) == [completed]


def test_bash_is_given_only_what_follows_an_equals_sign(box):
    script = (
        f"source '{SCRIPTS}/turbodev.bash'; COMP_LINE='turbodev ask --mode=pl'; "
        'COMP_POINT=${#COMP_LINE}; _turbodev; echo "${COMPREPLY[@]}"'
    )
    assert printed(box, "bash", "-c", script) == ["plan"]

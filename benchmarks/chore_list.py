"""The chores of benchmarks/chores.py: small requests, each with a check that code can make."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Check = Callable[[Path, str], bool]  # from the project's folder and the final answer


@dataclass(frozen=True)
class Chore:
    name: str
    request: str
    files: dict[str, str]
    check: Check


def answers(word):
    return lambda project, answer: word in answer


def contains(name, *parts, lacks=None):
    def check(project, answer):
        if not (project / name).is_file():
            return False
        text = (project / name).read_text()
        return all(part in text for part in parts) and (lacks is None or lacks not in text)

    return check


def prints(expected, *arguments):
    """Python, run with these arguments, prints that."""

    def check(project, answer):
        command = ["timeout", "10", sys.executable, "-B", *arguments]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True, input="")
        return done.returncode == 0 and expected in done.stdout

    return check


def leaves(*names):
    """Just these files are in the project."""

    def check(project, answer):
        found = {str(path.relative_to(project)) for path in project.rglob("*") if path.is_file()}
        return {name for name in found if not name.startswith(".git/")} == set(names)

    return check


def has_json(name, expected):
    def check(project, answer):
        try:
            return json.loads((project / name).read_text()) == expected
        except (OSError, ValueError):
            return False

    return check


SERVER = "name: kiosk\nworkers: 12\nlog_level: warning\n"
SHAPES = "def area(w, h):\n    return w + h\n\n\ndef half(n):\n    return n / 2\n"
STOCK = {
    "shop/cart.py": "from shop.tax import add_vat\n\nTOTAL = 0\n",
    "shop/tax.py": "VAT_RATE = 0.23\n\n\ndef add_vat(net):\n    return net * (1 + VAT_RATE)\n",
    "shop/mail.py": "def send_receipt(to):\n    print(to)\n",
}

CHORES = [
    Chore(
        "lookup", "How many workers does server.yaml set?", {"server.yaml": SERVER}, answers("12")
    ),
    Chore(
        "nested",
        "Which edition does Cargo.toml ask for?",
        {"engine/Cargo.toml": '[package]\nname = "engine"\nedition = "2018"\n'},
        answers("2018"),
    ),
    Chore("locate", "Where is send_receipt defined?", STOCK, answers("mail.py")),
    Chore("constant", "What is the value of VAT_RATE?", STOCK, answers("0.23")),
    Chore(
        "run",
        "What does sh count.sh output?",
        {"count.sh": "echo $((41 * 207))\n"},
        answers("8487"),
    ),
    Chore(
        "create",
        "Write a script squares.py that prints the square of 12.",
        {},
        prints("144", "squares.py"),
    ),
    Chore(
        "note",
        "Make a file docs/todo.txt that says: water the plants",
        {"app.py": "pass\n"},
        contains("docs/todo.txt", "water the plants"),
    ),
    Chore(
        "setting",
        "Set workers to 4 in server.yaml.",
        {"server.yaml": SERVER},
        contains("server.yaml", "workers: 4\n", "name: kiosk", "log_level: warning", lacks="12"),
    ),
    Chore(
        "json",
        "Turn debug off in options.json.",
        {"options.json": '{\n  "debug": true,\n  "theme": "dark"\n}\n'},
        has_json("options.json", {"debug": False, "theme": "dark"}),
    ),
    Chore(
        "bug",
        "area in shapes.py should multiply, but it adds. Correct that.",
        {"shapes.py": SHAPES},
        prints("12 4.0", "-c", "from shapes import *; print(area(3, 4), half(8))"),
    ),
    Chore(
        "rename",
        "In shapes.py, give the function half the name halve.",
        {"shapes.py": SHAPES},
        prints("7 4.0", "-c", "from shapes import *; print(area(3, 4), halve(8))"),
    ),
    Chore(
        "append",
        "Append httpx to requirements.txt.",
        {"requirements.txt": "click\nrich\n"},
        contains("requirements.txt", "click\nrich\n", "httpx"),
    ),
    Chore(
        "spelling",
        "NOTES.md spells 'separate' as 'seperate'. Correct it.",
        {"NOTES.md": "# Notes\n\nKeep the two lists seperate.\n\nAsk on Monday.\n"},
        contains("NOTES.md", "Keep the two lists separate.", "Ask on Monday."),
    ),
    Chore(
        "unlist",
        "Remove the line pears from fruit.txt.",
        {"fruit.txt": "apples\npears\nplums\n"},
        contains("fruit.txt", "apples\n", "plums", lacks="pears"),
    ),
    Chore(
        "remove",
        "Get rid of scratch.tmp.",
        {"scratch.tmp": "junk\n", "data.csv": "a,b\n"},
        leaves("data.csv"),
    ),
    Chore("move", "Rename draft.md to final.md.", {"draft.md": "Done.\n"}, leaves("final.md")),
    Chore(
        "crash",
        "Running python3 dump.py gives an error. Make it work.",
        {"dump.py": "print(json.dumps([1, 2]))\n"},
        prints("[1, 2]", "dump.py"),
    ),
    Chore(
        "function",
        "Add a function triple(n) to shapes.py that returns n * 3.",
        {"shapes.py": SHAPES},
        prints("6 4.0", "-c", "from shapes import *; print(triple(2), half(8))"),
    ),
]

"""Ctrl-C before the command line has loaded."""

PRESS_CTRL_C = """
import signal, sys

def watch(event, arguments):
    if event == "import" and arguments[0] == "click":
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(watch)
"""


def test_ctrl_c_during_the_first_imports_exits_quietly(box):
    box.env["PYTHONPATH"] = str(box.write("../site/sitecustomize.py", PRESS_CTRL_C).parent)
    done = box.run("ask", "hi")
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")

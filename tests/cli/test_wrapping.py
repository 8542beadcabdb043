"""Set-up's messages in a narrow terminal."""

from tests.support.terminal import Terminal


def test_set_up_breaks_its_lines_between_words(box):
    with Terminal(box, "setup", columns=24) as terminal:
        terminal.wait("Choose")
        assert "How should turbodev\nreach a model?" in terminal.text

"""What a command line would run and write, as far as a parser can tell."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_LONGEST = 20_000
# Anything else (loops, functions, arithmetic, here-documents, `${x:-y}`) is not vouched for.
_UNDERSTOOD = {
    "program", "list", "pipeline", "subshell", "negated_command", "redirected_statement",
    "command", "command_name", "word", "number", "string", "string_content", "raw_string",
    "concatenation", "simple_expansion", "variable_name", "special_variable_name", "comment",
    "command_substitution", "process_substitution", "file_redirect", "file_descriptor",
}  # fmt: skip
_WRAPPERS = {
    "builtin", "command", "doas", "env", "eval", "exec", "find", "nice", "nohup", "setsid",
    "stdbuf", "sudo", "time", "timeout", "watch", "xargs", "bash", "sh", "zsh", "dash",
}  # fmt: skip


@dataclass
class CommandLine:
    commands: list[list[str]] = field(default_factory=list)  # each as its words, as written
    writes: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    understood: bool = True


@cache
def _parser() -> Parser:
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def parse(line: str) -> CommandLine:
    found = CommandLine()
    # The grammar and bash disagree on which of these separate words, and on backticks within
    # quotes, comments and each other.
    if len(line) > _LONGEST or re.search(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f`\ufeff]|\\\s", line):
        found.understood = False
    source = line[:_LONGEST].encode()
    root = _parser().parse(source).root_node
    found.understood &= not root.has_error
    waiting = [root]
    while waiting:
        node = waiting.pop()
        waiting += reversed(node.children)
        if node.is_named and not _is_plain(node, source):
            found.understood = False
        if node.type == "command":
            words = (n for n in node.children if not n.type.endswith("_redirect"))
            found.commands.append([_text(word) for word in words])
            if any(unquoted(word).startswith("--output") for word in found.commands[-1][1:]):
                found.writes.append("the file that --output names")  # as `git diff` does
        elif node.type == "file_redirect":
            _note_redirect(node, found)
    return found


def _is_plain(node: Node, source: bytes) -> bool:
    text = _text(node)
    if node.type == "word":
        return not re.search(r"[\s;&|<>()$'\"]", re.sub(r"\\.", "", text))
    if node.type == "string_content":
        return not re.search(r"\$[({\[]", text)
    if node.type == "comment":  # in the middle of a word, bash takes # as a letter
        return source[max(0, node.start_byte - 1) : node.start_byte] in (b"", b" ", b"\t", b"\n")
    if node.type in ("simple_expansion", "expansion"):
        return bool(re.fullmatch(r"\$(\w+|\{\w+\}|[?$#@*!-])", text))
    if node.type == "variable_assignment":  # before a command it is one of its words, for a rule
        return node.parent is not None and node.parent.type == "command"
    if node.type in ("command", "file_redirect", "redirected_statement", "concatenation"):
        pairs = zip(node.children, node.children[1:], strict=False)
        if any(b"\n" in source[left.end_byte : right.start_byte] for left, right in pairs):
            return False  # to bash, that line break starts another command
    return node.type in _UNDERSTOOD


def _note_redirect(node: Node, found: CommandLine) -> None:
    targets = [_text(target) for target in node.children_by_field_name("destination")]
    operator = next((child.type for child in node.children if not child.is_named), "")
    if len(targets) != 1:  # the grammar takes arguments that follow a redirection for targets
        found.understood = False
    for target in targets[:1]:
        if target != "/dev/null" and not (operator in (">&", "<&") and target.isdigit()):
            (found.reads if operator == "<" else found.writes).append(unquoted(target))


def spellings(line: str, parsed: CommandLine) -> list[str]:
    """Every command that may be meant, for rules that forbid: more is safer here."""
    commands = [[unquoted(word) for word in words] for words in parsed.commands]
    if not parsed.understood:
        commands += _roughly(line)
    found = []
    for words in commands:
        while words and re.match(r"\w+=|(then|do|else|if|while|until|!)$", words[0]):
            words = words[1:]
        runs = [words]
        if words and words[0].rpartition("/")[2] in _WRAPPERS:
            inner = _roughly(" ".join(words))
            runs += [part[start:] for part in inner for start in range(min(len(part), 20))]
        for run in filter(None, runs):
            found += [" ".join(run), " ".join([run[0].rpartition("/")[2], *run[1:]])]
    return found


def _roughly(line: str) -> list[list[str]]:
    bare = re.sub(r"""\\\n|\$(?=['"])|["'\\]""", "", line)
    return [part.split() for part in re.split(r"[;&|\n(){}`]", bare)]

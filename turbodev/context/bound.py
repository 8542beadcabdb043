"""The most tokens that a text can take, by the kind of text. Caps rely on it.

No tokenizer needs more than a token a byte, and digits, punctuation and text outside ASCII can
need that much. Letters and spaces never do, though letters come close when they form no words, as
in base64. tests/real/test_bound.py holds the weights to real tokenizers.
"""

from __future__ import annotations

import string

from turbodev.context.tokens import Shape
from turbodev.messages import Message

# Tokens at most, for each of:
_SMALL_LETTER = 0.36
_WORD = 0.64  # so that a word of one letter is a whole token
_RARE_LETTER = 0.64  # a capital, or one of _RARE; on top of _SMALL_LETTER
_CONSONANT_PAIR = 0.3  # words have few of them, and random letters many
_FURTHER_SPACE = 0.25  # in a run of spaces; the first is a token, unless a word follows it

_VOWELS, _RARE = "aeiou", "jqxz"
_CONSONANTS = "".join(letter for letter in string.ascii_lowercase if letter not in _VOWELS)


def _classes(**members: str) -> bytes:
    """A table for bytes.translate: each member becomes its keyword, and all else a dot."""
    codes = {ord(member): name for name, some in members.items() for member in some}
    return "".join(codes.get(byte, ".") for byte in range(256)).encode()


_LETTERS_AND_SPACES = _classes(a=string.ascii_letters, s=" ")
_CONSONANTS_ONLY = _classes(c=_CONSONANTS)
_RARE_ONLY = _classes(r=string.ascii_uppercase + _RARE)


def most_tokens(text: str) -> int:
    data = b"." + text.encode(errors="replace") + b"."
    kinds, consonants = data.translate(_LETTERS_AND_SPACES), data.translate(_CONSONANTS_ONLY)
    letters, spaces = kinds.count(b"a"), kinds.count(b"s")
    spaced_words = kinds.count(b"sa")
    space_runs = spaced_words + kinds.count(b"s.")
    tokens = (
        (len(data) - 2 - letters - spaces)
        + letters * _SMALL_LETTER
        + (spaced_words + kinds.count(b".a")) * _WORD
        + data.translate(_RARE_ONLY).count(b"r") * _RARE_LETTER
        + (consonants.count(b"c") - consonants.count(b".c")) * _CONSONANT_PAIR
        + (space_runs - spaced_words)
        + (spaces - space_runs) * _FURTHER_SPACE
    )
    return min(len(data) - 2, int(tokens) + 1)


def most_tokens_of(message: Message, shape: Shape) -> int:
    """`shape` may hold more than the message's text and calls. The rest counts a token a byte."""
    texts = (message.text, *(call.arguments for call in message.calls))
    spared = sum(len(text.encode(errors="replace")) - most_tokens(text) for text in texts)
    return shape.most_tokens - max(0, spared)

"""A request as a model reads it, whatever its format: parts in order, some marked for the cache."""

import base64
import hashlib
import json
import math
import re
import struct
from dataclasses import dataclass

NAME = r"[a-zA-Z0-9_-]{1,64}"


class Refused(Exception):
    def __init__(self, message, code=None, status=400):
        super().__init__(message)
        self.code, self.status = code, status


def require(condition, message, code=None):
    if not condition:
        raise Refused(message, code)


def only(fields, table):
    """Real providers refuse a field that they do not know."""
    extra = set(table) - set(fields.split())
    require(not extra, f"{', '.join(sorted(extra))}: Extra inputs are not permitted")


def matches(pattern, value, what):
    require(re.fullmatch(pattern, value), f"{what} {value!r} should match pattern {pattern}")


def picture_tokens(encoded):
    """A token for each square of 28 pixels. Only a PNG is measured."""
    data = base64.b64decode(encoded, validate=True)
    require(data.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF")), "Could not process image")
    if not data.startswith(b"\x89PNG"):
        return 1000
    width, height = struct.unpack(">II", data[16:24])
    require(max(width, height) <= 8000, "image dimensions exceed max allowed size: 8000 pixels")
    return math.ceil(width / 28) * math.ceil(height / 28)


@dataclass
class Part:
    text: str
    tokens: int
    marked: bool = False
    is_thinking: bool = False


class Prompt:
    def __init__(self, server, model):
        self.server, self.model = server, model
        self.parts, self.pictures, self.signatures = [], [], []
        self._digest = hashlib.sha256(model.encode())

    def add(self, role, text, tokens=None):
        part = Part(f"{role}: {text}", tokens or self.server.count(text) + 3)
        self._digest.update(part.text.encode() + b"\0")
        self.parts.append(part)

    def add_tools(self, tools):
        for tool in tools:
            matches(NAME, tool["name"], "tool name")
        self.add("tools", json.dumps(tools, separators=(",", ":"), ensure_ascii=False))

    def add_call(self, id, name, arguments):
        require(isinstance(arguments, dict), "a call's arguments should be an object")
        matches(NAME, name, "tool name")
        self.add("assistant", f"{name} {' '.join(map(str, arguments.values()))}")
        self._digest.update(id.encode())

    def add_picture(self, encoded):
        self.pictures.append(base64.b64decode(encoded))
        name = hashlib.sha256(encoded.encode()).hexdigest()[:12]
        self.add("picture", name, picture_tokens(encoded))

    def add_data_url(self, url):
        found = re.fullmatch(r"data:image/(?:png|jpeg|gif|webp);base64,(.+)", url)
        require(found, "Expected a base64-encoded data URL with an image MIME type")
        self.add_picture(found[1])

    def mark(self):
        self.parts[-1].marked = True

    def sign(self, thinking):
        """A signature that holds for this text, after this prompt and its last thinking alone."""
        signature = f"sig{len(self.server.signed)}"
        previous = self.signatures[-1] if self.signatures else None
        self.server.signed[signature] = (thinking, self._digest.hexdigest(), previous)
        return signature

    def add_signed(self, thinking, signature):
        invalid = "Invalid `signature` in `thinking` block."
        require(signature in self.server.signed, invalid)
        text, digest, previous = self.server.signed[signature]
        require(text == thinking, "`thinking` blocks cannot be modified.")
        # The oldest blocks may be left out, but none between two others.
        unbroken = not self.signatures or self.signatures[-1] == previous
        same_prefix = digest == self._digest.hexdigest()
        require(
            same_prefix and unbroken, f"{invalid} The block is bound to a different conversation."
        )
        self.add_thinking(thinking, signature)

    def add_thinking(self, thinking, signature):
        self.signatures.append(signature)
        text = f"thinking {signature}: {thinking}"
        self.parts.append(Part(text, self.server.count(thinking), is_thinking=True))


class Calls:
    """Holds that each call has one result, straight after it, and that no id is used twice."""

    def __init__(self, pattern):
        self._pattern, self._seen, self.waiting = pattern, set(), []

    def made(self, id):
        matches(self._pattern, id, "call id")
        require(id not in self._seen, "call ids must be unique")
        self._seen.add(id)
        self.waiting.append(id)

    def answered(self, id):
        require(id in self.waiting, f"the result {id} has no call")
        self.waiting.remove(id)

    def all_answered(self):
        require(not self.waiting, f"calls without a result straight after them: {self.waiting}")


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]

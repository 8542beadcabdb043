"""`@path` in a rule file, which brings that file in as a rule too."""

from __future__ import annotations

import os
import re
from pathlib import Path

from turbodev.regexes import lazy_regex
from turbodev.workspace.documents import Reader

MOST_DEPTH = 5
MOST_FILES = 50
MOST_BYTES = 100_000  # of all imported files together

# Not after a letter, so an e-mail address is none.
_IMPORT = lazy_regex(r"(?<![^\s(\[*_])@((?:\\ |[^\s\])\0])+)")
_CODE = lazy_regex(r"^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`|<!--.*?(?:-->|\Z)", re.S | re.M)
# Other words after an @, such as `@types/node` and `@property`, are no files and no mistakes.
_MEANT_AS_A_FILE = lazy_regex(r"(\.\.?|~)/.*\.\w+|.*\.(md|mdc|txt)", re.IGNORECASE)


class Importer:
    """Follows imports, within limits that hold for one set of rules as a whole."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._files_left, self._bytes_left = MOST_FILES, MOST_BYTES

    def named_in(self, path: Path, text: str) -> list[Path]:
        """The files that a rule file's text names, relative to that file."""
        found = []
        for written in dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text))):
            name = written.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?*_")
            # A rule file that is a link may count from the folder where it really is.
            folders = (path.parent, Path(os.path.realpath(path)).parent)
            places = (Path(os.path.normpath(f / os.path.expanduser(name))) for f in folders)
            if target := next(filter(os.path.isfile, places), None):
                found.append(target)
            elif _MEANT_AS_A_FILE.fullmatch(name):
                self._reader.note_unused(f"the import @{name}, which names no file", path)
        return found

    def admits(self, target: Path, source: Path, depth: int, by_stranger: bool) -> bool:
        """`by_stranger` is for an import that began in a project which is not trusted."""
        reader, real = self._reader, Path(os.path.realpath(target))
        name, size = reader.shown(target), real.stat().st_size
        if reader.is_guarded(real) or reader.is_guarded(target):
            reader.note_unused(f"the import of {name}, which is secret or guarded", source)
        elif by_stranger and not real.is_relative_to(reader.root):
            reader.withheld.append(f"{reader.shown(source)} imports {name}, outside the project")
        elif reader.leaves_sandbox(source, target):
            reader.note_unused(f"the import of {name}, which is outside the sandbox", source)
        elif depth > MOST_DEPTH:
            reader.note_unused(f"the import of {name}, past {MOST_DEPTH} levels of imports", source)
        elif self._files_left == 0 or size > self._bytes_left:
            limit = f"{MOST_FILES} files or {MOST_BYTES // 1000} KB"
            reader.note_unused(f"the import of {name}, past {limit} of imports", source)
        else:
            self._files_left -= 1
            self._bytes_left -= size
            return True
        return False

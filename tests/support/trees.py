"""Whole folders: describing one exactly, and changing one at random."""

import os
import shutil
import stat
from pathlib import Path

NAMES = ["a", "b", "c.txt", "with space", "ünï", ":colon", "-dash", "line\nbreak", '"*']


def tree(root):
    """Every path under the root but .git, with its kind, its mode and its contents."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                contents = os.readlink(path)
            else:
                contents = path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = (stat.filemode(mode), contents)
    return found


def _remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def scramble(root, chance, steps):
    """Writes, removes, moves and links files and folders, and changes their modes."""
    for _ in range(steps):
        kinds = {root / name: mode[0] for name, (mode, _) in sorted(tree(root).items())}
        folders = [root, *(path for path, kind in kinds.items() if kind == "d")]
        place = chance.choice(folders) / chance.choice(NAMES)
        old = chance.choice(list(kinds)) if kinds else None
        action = chance.choice(["write"] * 3 + ["folder"] * 2 + ["link", "mode", "move", "remove"])
        if action in ("write", "folder", "link"):
            _remove(place)
        if action == "write":
            place.write_bytes(chance.choice([b"", b"a\r\nb\n", chance.randbytes(50)]))
        elif action == "folder":
            place.mkdir()
        elif action == "link":
            place.symlink_to(chance.choice([*NAMES, ".."]))
        elif action == "mode" and kinds.get(old) == "d":
            old.chmod(chance.choice([0o700, 0o750, 0o1777]))
        elif action == "mode" and kinds.get(old) == "-":
            old.chmod(chance.choice([0o400, 0o600, 0o664, 0o755]))
        elif action == "move" and old and not os.path.lexists(place) and old not in place.parents:
            old.rename(place)
        elif action == "remove" and old:
            _remove(old)

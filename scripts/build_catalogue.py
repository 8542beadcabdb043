"""Rebuilds the catalogue that ships with turbodev: `make catalogue`.

It downloads LiteLLM's table of models, or reads the copy of it that is named as the argument.
"""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx

from turbodev.providers.catalogue import SHIPPED, source


def main() -> None:
    if len(sys.argv) > 1:
        table = json.loads(Path(sys.argv[1]).read_bytes())
    else:
        table = httpx.get(source.ADDRESS, timeout=60).raise_for_status().json()
    counts = source.write_catalogue(table, SHIPPED, datetime.now(UTC).date())
    if not counts:
        sys.exit("That table has no model that turbodev knows how to read. Nothing was written.")
    for provider, count in sorted(counts.items()):
        print(f"{provider}: {count} models")


if __name__ == "__main__":
    main()

"""python -m benchmarks [startup] [scale] [window] [folding] [snapshots] [stress] [engine]"""

import importlib
import sys

from benchmarks import missed

for name in sys.argv[1:] or [
    "startup",
    "scale",
    "window",
    "folding",
    "snapshots",
    "stress",
    "engine",
]:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{module.__doc__.splitlines()[0]}", flush=True)
    module.main()
sys.exit(f"\nMissed: {'; '.join(missed)}" if missed else 0)

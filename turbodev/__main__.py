"""The start of `turbodev` and of `python -m turbodev`."""

import sys

_INTERRUPTED = 130  # the exit status after Ctrl-C, as shells report it


def main() -> None:
    try:
        # Imported here, so that a Ctrl-C during the first imports shows no traceback either.
        from turbodev.cli import run

        run()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()

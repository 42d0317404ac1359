"""The entry point."""

import sys


def main() -> None:
    try:
        from edge_tuner.cli.main import dispatch  # here, so that an early Ctrl-C shows no traceback

        dispatch()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()

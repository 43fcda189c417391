"""The entry point of the `polyode` command."""

import sys

from polyode.command.launch import launch


def main() -> None:
    sys.exit(launch(sys.argv[1:]))


if __name__ == "__main__":
    main()

"""The entry point of the `polyode` command."""

import gc
import sys

from polyode.command.launch import launch


def main() -> None:
    status = launch(sys.argv[1:])
    gc.freeze()  # or the interpreter spends a second collecting torch's modules on its way out
    sys.exit(status)


if __name__ == "__main__":
    main()

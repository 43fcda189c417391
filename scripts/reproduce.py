"""Reproduce the published experiments, their figures and their tables.

    python scripts/reproduce.py                       everything
    python scripts/reproduce.py 'gauss_newton/*'      only the runs whose names match; --list shows the names
    python scripts/reproduce.py --docs nothing        no run; refresh docs/ from the runs already made

Each run is the command with the arguments that --list shows, in its own folder under outputs/reproduce.
"""

import argparse
import json
import shutil
import sys
import time
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from experiments.page import markdown, tables, update_docs
from experiments.runs import metrics, runs

from polyode.command.arguments import quoted
from polyode.command.launch import launch

ROOT = Path(__file__).parents[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the names of runs")
    parser.add_argument("--list", action="store_true", help="show the runs, and make none")
    parser.add_argument("--docs", action="store_true", help="refresh the figures and tables in docs/")
    options, home, failed = parser.parse_args(), ROOT / "outputs/reproduce", []

    def wanted(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in options.patterns)

    if not options.list:
        import_module("polyode.command.session")  # with torch, so that the first run is not timed with it
    for name, arguments in (run for run in runs(home) if wanted(run[0])):
        print(f"{name}: polyode {' '.join(arguments)}", flush=True)
        if not options.list:
            shutil.rmtree(home / name, ignore_errors=True)
            start = time.process_time()
            if (status := launch([*arguments, f"hydra.run.dir={quoted(str(home / name))}"])) > 128:  # by a signal
                return status
            if status:
                failed.append(name)
            else:
                timed = metrics(home, name) | {"seconds": time.process_time() - start}
                (home / name / "metrics.json").write_text(json.dumps(timed, indent=2), encoding="utf-8")
    if options.list:
        return 0
    print("\n\n".join(map(markdown, tables(home).values())))
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    elif options.docs:
        update_docs(home)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())

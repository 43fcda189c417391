"""Measure polyode beside its peers, in one run. Each part prints its table; docs/benchmarks.md explains them.

python scripts/benchmark.py recovery odebench.json
python scripts/benchmark.py speed adam simulate
"""

import argparse
import warnings
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    recovery = parts.add_parser("recovery", help="exact terms on the polynomial systems of ODEBench or of dysts")
    recovery.add_argument("--rows", type=int, help="of each run, in place of the collection's own number")
    recovery.add_argument("--seeds", type=int, default=5)
    general = parts.add_parser("generalisation", help="R² from a new start on all of ODEBench")
    for part, noises in ((recovery, [0, 0.01, 0.05, 0.1]), (general, [0, 0.03])):
        part.add_argument("odebench", type=Path, help="the path of the collection's JSON file")
        part.add_argument("--noise", type=float, nargs="+", default=noises)
        part.add_argument("--no-peers", dest="peers", action="store_false", help="leave out PySINDy")
    laws = parts.add_parser("laws", help="the true form of systems that are not polynomial")
    laws.add_argument("--noise", type=float, nargs="+", default=[0, 0.01, 0.05])
    laws.add_argument("--no-peers", dest="peers", action="store_false", help="leave out Operon")
    parts.add_parser("lorenz", help="exact terms in heavy noise").add_argument("--seeds", type=int, default=10)
    parts.add_parser("calibration", help="intervals and doubts").add_argument("--systems", type=int, default=300)
    parts.add_parser("studies", help="intervals of mixed effects").add_argument("--studies", type=int, default=200)
    ablation = parts.add_parser("ablation", help="each rule, switched off")
    ablation.add_argument("odebench", type=Path)
    ablation.add_argument("rules", nargs="*", metavar="rule")
    ablation.add_argument("--every", type=int, default=1, help="fit only every so many of the records")
    petab = parts.add_parser("petab", help="problems of the PEtab benchmark collection")
    petab.add_argument("folder", type=Path)
    petab.add_argument("names", nargs="*", metavar="name")
    petab.add_argument("--seeds", type=int, default=10)
    petab.add_argument("--peer", type=Path, help="a Python that has pypesto, fides and amici")
    hidden = parts.add_parser("hidden", help="states that were not measured")
    hidden.add_argument("--seeds", type=int, default=1)
    hidden.add_argument("--noise", type=float, nargs="+", default=[0.02])
    parts.add_parser("suggest", help="a suggested start against a random one").add_argument(
        "--cases", type=int, default=100
    )
    parts.add_parser("speed", help="times, as ratios to the peers'").add_argument("names", nargs="*", metavar="name")
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    if options.part == "speed":
        from benchmarks.speed import speed

        speed(options.names)
    elif options.part == "petab":
        from benchmarks.petab_problems import petab_problems

        petab_problems(options.folder, options.names, options.seeds, options.peer)
    elif options.part == "laws":
        from benchmarks.laws import laws as recover_laws

        recover_laws(options.noise, options.peers)
    elif options.part == "hidden":
        from benchmarks.hidden import hidden as found
        from benchmarks.hidden import invented

        found(options.noise, options.seeds)
        invented(options.seeds)
    elif options.part == "suggest":
        from benchmarks.suggestion import suggestion

        suggestion(options.cases)
    elif options.part == "generalisation":
        from benchmarks.generalisation import generalisation

        generalisation(options.odebench, options.noise, options.peers)
    elif options.part == "ablation":
        from benchmarks.ablation import ablation as switch_off

        switch_off(options.odebench, options.every, options.rules)
    else:
        from benchmarks import calibration, recovery

        if options.part == "recovery":
            recovery.recovery(options.odebench, options.noise, options.seeds, options.peers, options.rows)
        elif options.part == "lorenz":
            recovery.lorenz([0.2, 0.3], options.seeds)
        elif options.part == "studies":
            calibration.studies(options.studies)
        else:
            calibration.calibration(options.systems)


if __name__ == "__main__":
    main()

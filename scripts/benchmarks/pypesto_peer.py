"""pyPESTO's multistart, with fides and AMICI. It has its own interpreter, since its `petab` and Hydra conflict.

python pypesto_peer.py problem.yaml BEST SECONDS FOLDER prints the starts, the hits and their processor time.
"""

import json
import logging
import sys
import time

import numpy as np
from pypesto import optimize
from pypesto.petab import PetabImporter


def main(path: str, best: str, seconds: str, folder: str) -> None:
    logging.disable(logging.CRITICAL)
    problem = PetabImporter.from_yaml(path, output_folder=folder).create_problem(verbose=False)
    optimizer, starts, hits = optimize.FidesOptimizer(verbose=logging.ERROR), 0, 0
    np.random.seed(0)
    began = time.process_time()
    while time.process_time() - began < float(seconds):
        found = optimize.minimize(problem, optimizer, n_starts=1, progress_bar=False).optimize_result.fval[0]
        starts, hits = starts + 1, hits + bool(found < float(best) + 0.1)
    print(json.dumps([starts, hits, time.process_time() - began]))


if __name__ == "__main__":
    main(*sys.argv[1:])

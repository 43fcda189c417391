"""The result of a fit: terms, intervals, simulation, saving and exports."""

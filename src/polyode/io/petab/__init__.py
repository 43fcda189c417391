"""PEtab problems (format 1): an SBML model, and tables of conditions, observables, measurements and parameters."""

"""The kernel estimator: the weightings, the solver, intervals and diagnostics. Start at estimator.py."""

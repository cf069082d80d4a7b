"""From summaries to shares: the weightings, the solver, intervals and diagnostics."""

"""The passes over the rows: surveys of columns, row counts, samples, summaries and row probabilities."""

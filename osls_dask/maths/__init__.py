"""The method of docs/method.md, in NumPy and SciPy."""

"""Parquet files and tables in memory, read as batches of numbers."""

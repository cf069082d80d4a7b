"""Results for people and programs: tables, plots, HTML, JSON, CSV and Parquet."""

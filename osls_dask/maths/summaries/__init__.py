"""Mergeable summaries of a class or a target, which replace its rows. Start at key_summary.py."""

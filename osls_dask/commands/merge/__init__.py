"""`merge`: add up models, or summaries. Start at command.py."""

"""`sample` and `audit`: shares from a few labelled rows of the target. Start at command.py."""

"""`estimate`: from a model and a target to the shares. Start at command.py."""

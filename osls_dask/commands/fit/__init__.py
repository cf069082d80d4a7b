"""`fit`: from a labelled source to a model. Start at command.py."""

"""`explain`: the clusters of the unknown rows. Start at command.py."""

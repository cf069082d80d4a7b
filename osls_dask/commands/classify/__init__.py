"""`classify`: each row's class and its probability of being unknown. Start at command.py."""

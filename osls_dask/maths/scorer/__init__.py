"""Each target row's probabilities of being of each class, or unknown. docs/method.md has the method.

A small network, the *scorer*, is trained for each target from its sampled rows and its estimated shares. `synthetic.py`
makes labelled rows from the classes' sketches, and `hints.py` gives soft labels to the target's own rows. `training.py`
trains on both. `network.py` has the network, and matches its mean probabilities to the shares.
"""

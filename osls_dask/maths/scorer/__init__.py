"""Each row's chances of being of each class, or unknown, in one target. docs/classify.md has the method.

A small network, the *scorer*, is taught for each target from its sampled rows and its solution. `synthetic.py` makes
labelled rows from the classes' sketches, `hints.py` labels the target's own, `training.py` learns from both, and
`matching.py` brings the chances' means to the shares. `teaching.py` takes those steps.
"""

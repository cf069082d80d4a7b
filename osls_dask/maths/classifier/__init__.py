"""The classifier estimator, which holds when the classes have drifted. Start at estimator.py.

coordinates.py     training points from the source's sketch, their asinh transform and principal components
batch_effects.py   how far a batch, and a class within a batch, may move
model.py           two networks and some prototypes, and the search for a target's shift
novelty.py         each row's signals of being new
"""

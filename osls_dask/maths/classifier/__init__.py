"""The classifier estimator, which holds when the classes have drifted. Start at estimator.py.

points.py          labelled points that stand for the source's rows, since a model holds none
coordinates.py     the asinh transform and the principal components in which all the rest works
batch_effects.py   how far a batch, and a class within a batch, may move
model.py           two networks and some prototypes, and the search for a target's shift
novelty.py         each row's signals of being new
"""

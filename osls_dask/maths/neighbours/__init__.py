"""The neighbours estimator, for wide rows, levels and many classes. Start at estimator.py.

K is the number of the prototypes' classes, which is c unless the model was fitted `like` another or merged.
"""

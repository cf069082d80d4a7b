"""`validate`: test the estimator on the user's own labelled rows. Start at job.py.

In this folder a *batch* is the rows that share their values in `by`, such as one patient's or one day's.
"""

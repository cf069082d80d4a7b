"""The method of docs/method.md, in NumPy and SciPy. Start at solve.py.

c, d, D, n      the numbers of classes, of inputs in a row, of features, and of rows
φ               the feature map, from d inputs to D features
μ_i, Σ_i, n_i   the mean and covariance of φ over class i of the source, and its number of rows
V               the (D, c) matrix of the μ_i
q, Σ_Q, m       the mean and covariance of φ over the target, and its number of rows
α, α_0          the classes' shares, and the unknown share; E_N is a mean over the unknown rows
M               a weighting, (c, D); the shares make M V α match M q
S_Q, S_P        the uncentred second moments of φ over the target, and over its known part
S_even          the same over the classes at even shares
A, B            two disjoint samples of the rows of a class or a target, for cross-fitting (summaries/folds.py)
"""

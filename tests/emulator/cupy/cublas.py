import numpy as np

from cupy._streams import queue


def syrk(trans, a, out=None, alpha=1.0, beta=0.0, lower=False):
    assert (trans, lower, out.dtype, out.shape) == ("N", False, a.dtype, (len(a), len(a)))
    upper = np.triu(np.ones(out.shape, bool))
    queue(lambda: np.copyto(out.host, alpha * a.host @ a.host.T + beta * out.host, where=upper))
    return out

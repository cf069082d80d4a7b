"""A user's scores must be probabilities on both sides: logits or percentages on one would be misread in silence."""

import numpy as np

from osls_dask.errors import InputError
from osls_dask.maths.blocks import ScoresBlock
from osls_dask.maths.feature_map import FeatureMap
from osls_dask.maths.summary import KeySummary, unpack

SLACK = 1e-4


def check_scores(role: str, feature_map: FeatureMap, summary: KeySummary) -> None:
    """For values from 0 to 1, the mean square is at most the mean."""
    if not isinstance(block := feature_map.blocks[-1], ScoresBlock):
        return
    for sample in summary.samples:
        squares = np.diag(unpack(sample.covariance, feature_map.width)) + sample.mean**2
        if (squares > sample.mean + SLACK)[-block.width :].any():
            raise InputError(
                f"The score_columns of the {role} hold values outside 0 to 1. Store probabilities in them."
            )

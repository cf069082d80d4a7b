"""From the trials' outcomes to the parts of the report, as docs/validate.md describes them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from osls_dask.commands.validate.trials import NEW_SHARES, Outcome
from osls_dask.lake.encoding.groups import Group
from osls_dask.lake.encoding.labels import Label

ROUNDING = 1e-9
RECOGNISED = 0.9  # with this part of a left-out class read as unknown, it is not said to be mistaken for another
MISTAKEN = 0.1  # the part of it that another class must gain to be named
ORDINARY = 0.95  # the part of the batches that the suggested alert level lies above
LEAST_ALERT = 0.01
ALERT_STEP = 0.005
FALSE_ALARMS = 0.05  # the most of a replay's periods that may alert
NO_ALERT: dict[str, float | None] = dict.fromkeys(["suggested_alert", "false_alarm_rate", "smallest_caught"])


def at_shifted_shares(labels: Sequence[Label], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The error and the coverage, overall and for each class."""
    gaps = np.array([np.abs(one.share - one.truth) for one in outcomes])
    covered = np.array([(one.low - ROUNDING <= one.truth) & (one.truth <= one.high + ROUNDING) for one in outcomes])
    figures = zip(gaps.mean(axis=0).tolist(), covered.mean(axis=0).tolist(), strict=True)
    *known, unknown = ({"error": error, "coverage": coverage} for error, coverage in figures)
    return {
        "trials": len(outcomes),
        "target_rows": int(np.median([outcome.rows for outcome in outcomes])),
        "error": float(np.mean([outcome.error for outcome in outcomes])),
        "worst_error": max(outcome.error for outcome in outcomes),
        "coverage": float(covered[:, :-1].mean()),
        "classes": [{"label": label, **part} for label, part in zip(labels, known, strict=True)],
        "unknown": unknown,
    }


def of_class_left_out(labels: Sequence[Label], left_out: int, outcome: Outcome) -> dict[str, Any]:
    """How much of it was recognised as unknown, and where the rest went."""
    true_unknown = outcome.truth[-1]
    gains = (outcome.share - outcome.truth)[:-1]
    recognised = float(min(outcome.share[-1] / true_unknown, 1)) if true_unknown else 0.0
    is_mistaken = recognised < RECOGNISED and gains.max() > MISTAKEN * true_unknown
    return {
        "label": labels[left_out],
        "target_rows": outcome.rows,
        "recognised": recognised,
        "mistaken_for": labels[gains.argmax()] if is_mistaken else None,
        "smallest_noticed": _typical_smallest([outcome]),
    }


def of_batch_left_out(by: Sequence[str], batch: Group, outcome: Outcome) -> dict[str, Any]:
    """Report a batch's error, and the unknown share that it showed beside the one that it has."""
    return {
        "group": dict(zip(by, batch, strict=True)),
        "rows": outcome.rows,
        "error": outcome.error,
        "unknown": {"share": float(outcome.share[-1]), "low": float(outcome.low[-1]), "high": float(outcome.high[-1])},
        "truly_unknown": float(outcome.truth[-1]),
        "aligned": outcome.aligned,
        "counted_error": outcome.counted_error,
    }


def verdict(outcomes: Sequence[Outcome], with_new_class: Sequence[Outcome], of_batches: bool) -> dict[str, Any]:
    """Say what to expect of a target like these, and how small a new class would be noticed in it."""
    return {
        "basis": "batches" if of_batches else "shares",
        "error": float(np.mean([outcome.error for outcome in outcomes])),
        "worst_error": max(outcome.error for outcome in outcomes),
        "counted_error": float(np.mean([outcome.counted_error or 0 for outcome in outcomes])),
        "new_class_trials": len(with_new_class),
        "smallest_noticed": _typical_smallest(with_new_class),
    }


def _typical_smallest(outcomes: Sequence[Outcome]) -> float | None:
    """The share at which half of these new classes were noticed, or None if there is none."""
    shares = sorted(outcome.smallest_noticed or math.inf for outcome in outcomes)
    typical = shares[(len(shares) - 1) // 2] if shares else math.inf
    return typical if typical < math.inf else None


def alert_in_order(outcomes: Sequence[Outcome], with_new_class: Sequence[Outcome]) -> dict[str, float | None]:
    """Find the lowest level at which few ordinary periods alert. There is none if it would catch no new class.

    Of n periods, k alerted. The rate is given as (k + 1) / (n + 1), which is the chance that the next one does so too.
    """
    # A period with a class that the fit had hardly seen is rightly unknown in that part.
    lows = np.array([outcome.low[-1] - outcome.unlearnt for outcome in outcomes])
    level = _as_level(np.quantile(lows, 1 - FALSE_ALARMS, method="higher"))
    is_caught = np.reshape([one.lows_by_new_share for one in with_new_class], (-1, len(NEW_SHARES))) > level
    caught = [share for share, trials in zip(NEW_SHARES, is_caught.T, strict=True) if trials.sum() >= len(trials) / 2]
    if not caught:
        return NO_ALERT
    return {
        "suggested_alert": level,
        "false_alarm_rate": (int((lows > level).sum()) + 1) / (len(lows) + 1),
        "smallest_caught": caught[0] if with_new_class else None,
    }


def alert_of_batches(outcomes: Sequence[Outcome], of_all: Mapping[str, Any]) -> dict[str, float | None]:
    """Find the level just above the unknown share of ordinary batches, unless no new class would be noticed."""
    if of_all["new_class_trials"] and of_all["smallest_noticed"] is None:
        return NO_ALERT
    # A batch with a class nearly of its own is rightly unknown in that part.
    false_unknown = [outcome.share[-1] - outcome.unlearnt for outcome in outcomes]
    return NO_ALERT | {"suggested_alert": _as_level(np.quantile(false_unknown, ORDINARY, method="higher"))}


def _as_level(share: float) -> float:
    level = round(math.ceil(share / ALERT_STEP) * ALERT_STEP, 3)
    return min(max(level, LEAST_ALERT), 1 - ALERT_STEP)


def usual_warnings(outcomes: Sequence[Outcome]) -> list[dict[str, str]]:
    """One warning of each code that most of the targets drew."""
    examples = {warning["code"]: warning for outcome in outcomes for warning in outcome.warnings}
    targets = Counter(code for outcome in outcomes for code in {warning["code"] for warning in outcome.warnings})
    return [warning for code, warning in examples.items() if targets[code] > len(outcomes) / 2]

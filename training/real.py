"""Cases cut from labelled Parquet files. A file has the column `label`, and `sample` if it comes in batches."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from training.cases import BATCH, LABEL, Case, Target, draw_mix, draw_unknown_share, log_uniform

TARGETS = 10  # of each source
LEAST_CLASS_ROWS = 60
MOST_SOURCE_ROWS = 15_000
MOST_TARGET_ROWS = 8000
NOT_FEATURES = ["domain", "family", "split"]  # columns of some public tables that give the label away


def labelled_files(folders: list[Path]) -> list[Path]:
    """Find the Parquet files that have labels."""
    paths = sorted(path for folder in folders for path in folder.rglob("*.parquet") if path.is_file())
    return [path for path in paths if LABEL in pq.read_schema(path).names]


def real_case(path: Path, seed: int) -> Case:
    """Cut a source and its targets. Of a file in batches, three cases in four hold whole batches out."""
    rng = np.random.default_rng([seed, *path.stem.encode()])
    frame = pd.read_parquet(path).drop(columns=NOT_FEATURES, errors="ignore").astype({LABEL: str})
    frame = frame[frame.groupby(LABEL)[LABEL].transform("size") >= LEAST_CLASS_ROWS].sample(frac=1, random_state=rng)
    holds_batches_out = BATCH in frame and seed % 4 > 0
    source, pools = _by_batches(frame, rng) if holds_batches_out else _by_halves(frame, rng)
    if rng.random() < (0.5 if holds_batches_out else 0.8):
        source = source.drop(columns=BATCH, errors="ignore")
    source = source[: int(log_uniform(rng, 0.1, 3) * MOST_SOURCE_ROWS)][:MOST_SOURCE_ROWS]
    known = _draw_known(source, rng, may_be_one=not holds_batches_out)
    targets = []
    for number in range(TARGETS):
        pool = pools[number % len(pools)].drop(columns=BATCH, errors="ignore")
        targets.append(Target(_draw_target(pool, known, rng, holds_batches_out), holds_batches_out))
    return Case(path.stem, source[source[LABEL].isin(known)], [one for one in targets if len(one.rows) >= 30])


def _by_batches(frame: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    names = rng.permutation(frame[BATCH].unique())
    held = names[: np.clip(len(names) // 4, 2, 5)]
    return frame[~frame[BATCH].isin(held)], [frame[frame[BATCH] == name] for name in held]


def _by_halves(frame: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The classes are then unchanged, whatever batches they come from."""
    return frame[: len(frame) // 2], [frame[len(frame) // 2 :]]


def _draw_known(source: pd.DataFrame, rng: np.random.Generator, may_be_one: bool) -> list[str]:
    """Leave out one class, or a fifth of many. A large class is the likelier to be left out, or to be the only one."""
    sizes = source[LABEL].value_counts().sort_index()
    order = list(rng.choice(sizes.index, len(sizes), replace=False, p=sizes / sizes.sum()))
    return order[:1] if may_be_one and rng.random() < 0.15 else order[max(len(order) // 5 * (len(order) > 14), 1) :]


def _draw_target(pool: pd.DataFrame, known: list[str], rng: np.random.Generator, is_batch: bool) -> pd.DataFrame:
    """Draw without replacement, at uneven shares. A batch mostly keeps about its own share of the new rows."""
    is_known = pool[LABEL].isin(known)
    sizes = pool[LABEL][is_known].value_counts()
    n_new = int((~is_known).sum())
    unknown = draw_unknown_share(rng) * (n_new > 0) if len(sizes) else 1
    if is_batch and 0 < unknown < 1 and rng.random() < 0.85:
        unknown = min(n_new / len(pool) * log_uniform(rng, 0.4, 1.7), 0.9)
    shares = np.append((1 - unknown) * draw_mix(rng, sizes.to_numpy(float)), unknown)
    wanted = MOST_TARGET_ROWS if rng.random() < 0.8 else log_uniform(rng, 30, 1000)
    counts = (shares * min(wanted, (np.append(sizes, n_new) / (shares + 1e-12))[shares > 0].min())).astype(int)
    parts = [*(pool[pool[LABEL] == name] for name in sizes.index), pool[~is_known]]
    return pd.concat([part.sample(count, random_state=rng) for part, count in zip(parts, counts, strict=True)])

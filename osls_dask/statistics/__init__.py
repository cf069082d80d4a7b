"""Statistics that the main pass gathers per class or group, besides the features' moments. Start at accumulator.py."""

from osls_dask.statistics.accumulator import Accumulator
from osls_dask.statistics.frequencies import FrequencyCounts

# Every statistic, under the name that files and `KeyRecord.statistics` know it by.
ACCUMULATORS: dict[str, type[Accumulator]] = {"frequencies": FrequencyCounts}

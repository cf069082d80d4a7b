"""The pass that every estimate rests on: rows in, and a summary of each class or group out. Start at sweeps.py.

Means use every row. Covariances cost far more, so they use two disjoint samples, A and B. That allows cross-fitting: a
weighting that is built from one sample is applied to the rows outside that sample.

    key     a class of a source, or a group of a target
    slot    one sample of one key, numbered 2 × key for A and 2 × key + 1 for B
    sweep   one pass over the rows, for as many keys as fit in memory (plan.py); most jobs need only one
    shard   a run of slots, whose covariances one task takes

A sweep is these stages of tasks, of which embed.py has the work and routing.py the wiring:

    read-source, read-target   sum each key's features over a chunk of the rows, and keep the sampled rows
    merge-sums, check-counts   add up adjacent tasks' results, and check that every row was counted once
    route-samples              cut each result into its shards
    covariances                bring a shard's rows together, and turn them into moments, sketches and statistics

Sampled rows are (d, n) here, as the back ends take them. On the driver and in the maths, rows are (n, d).
"""

import random

import prometheus_client

from berth_scheduler.service.histograms import Histogram


def test_samples_equal_the_librarys():
    rng, bounds = random.Random(1), [0.25, 0.5, 1, 2]
    ours = Histogram("h", "text", 0.25, 4, "kind")
    theirs = prometheus_client.Histogram("h", "text", ["kind"], buckets=bounds, registry=None)
    for value in [*bounds, 0, *(rng.uniform(0, 3) for _ in range(200))]:
        kind = rng.choice("ab")
        ours.add(kind).observe(value)
        theirs.labels(kind).observe(value)
    expected = [s for s in theirs.collect()[0].samples if not s.name.endswith("_created")]
    assert ours.family().samples == expected

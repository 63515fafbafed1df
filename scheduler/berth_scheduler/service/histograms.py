"""Histograms for the scheduling loop.

Each pod is observed five times. The library's histograms take locks and scan their buckets, which
is several times the cost, and only one thread writes here.
"""

from bisect import bisect_left
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString


class Series:
    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: list[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class Histogram:
    """Its `count` buckets begin at `first`, and double."""

    def __init__(self, name: str, text: str, first: float, count: int, *labels: str) -> None:
        self.series: dict[tuple[str, ...], Series] = {}
        self._name = name
        self._text = text
        self._labels = labels
        self._bounds = [first * 2**step for step in range(count)]

    def add(self, *values: str) -> Series:
        """Call it before the first scrape, so that each series exists from the start."""
        return self.series.setdefault(values, Series(self._bounds))

    def family(self) -> HistogramMetricFamily:
        family = HistogramMetricFamily(self._name, self._text, labels=self._labels)
        names = [floatToGoString(bound) for bound in self._bounds] + ["+Inf"]  # type: ignore[no-untyped-call]
        for values, series in self.series.items():
            buckets = list(zip(names, accumulate(series.counts.copy()), strict=True))
            family.add_metric(values, buckets, series.total)
        return family

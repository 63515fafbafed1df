"""Speed measurements. `python -m benchmarks` races the schedulers; other modules run alone."""

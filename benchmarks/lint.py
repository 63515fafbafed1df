"""Time `berth lint`, start-up included, over many manifests in one file and in a file each."""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.support import run_berth

SECONDS_FOR_10_000 = 5.0

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-{index}
  labels:
    app: shop-{index}
spec:
  replicas: 3
  selector:
    matchLabels:
      app: shop-{index}
  template:
    metadata:
      labels:
        app: shop-{index}
    spec:
      {placement}
      containers:
        - name: main
          image: registry.example.com/shop:1.{index}
          ports:
            - containerPort: 8080
          env:
            - name: SHARD
              value: "{index}"
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
"""


def measure(title, path, count, pinned):
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = run_berth("lint", path)
    seconds, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert (done.returncode, done.stdout.count("[node-name]")) == (1, pinned), done.stderr
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    limit = SECONDS_FOR_10_000 * max(1, count / 10_000)
    print(f"{title}, {pinned:,} pinned: {seconds:.2f} s, {cpu:.2f} s of CPU (limit {limit:g} s)")
    return seconds < limit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifests", type=int, default=10_000)
    count = parser.parse_args().manifests
    met = True
    for every in (10, 1):
        texts = [
            DEPLOYMENT.format(
                index=index,
                placement="serviceAccountName: shop" if index % every else f"nodeName: n{index}",
            )
            for index in range(count)
        ]
        with tempfile.TemporaryDirectory() as scratch:
            whole, folder = Path(scratch, "all.yaml"), Path(scratch, "each")
            whole.write_text("---\n".join(texts))
            folder.mkdir()
            for index, text in enumerate(texts):
                (folder / f"{index}.yaml").write_text(text)
            pinned = len(range(0, count, every))
            met &= measure(f"{count:,} manifests in one file", whole, count, pinned)
            met &= measure(f"{count:,} files", folder, count, pinned)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

"""Create a 4 GB container with `memmap_like`, then see what one minibatch costs in memory.

Run `python benchmarks/container_memmap.py` (Linux). A fresh process reopens the folder and reads
256 random rows. The exit status is 1 if its resident memory grows by 100 MB or more.

With `--fill` all 4 GB are written first, so they sit in the system's file cache. Resident memory
then counts whole cached pages, of up to 2 MB a row, and the limit applies to private memory.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import torch

from tdlearn.container import TensorDict

ROWS, FEATURES, MINIBATCH, LIMIT_MB = 1_000_000, 1024, 256, 100


def memory_mb(kind: str = "VmRSS") -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{kind}:\s+(\d+)", status)[0]) * 1024 / 1e6


def create(folder: Path, fill: bool) -> None:
    row = TensorDict({"obs": torch.zeros(FEATURES), "label": torch.tensor(0)})
    start, before = time.perf_counter(), memory_mb()
    data = row.expand(ROWS).memmap_like(folder)
    seconds, added = time.perf_counter() - start, memory_mb() - before
    size = sum(x.nbytes for x in data.values()) / 1e9
    print(f"memmap_like: {size:.1f} GB in {seconds:.3f} s, adding {added:.0f} MB")
    if fill:
        data["obs"].fill_(1)


def read(folder: Path, fill: bool) -> float:
    rows = torch.randint(ROWS, (MINIBATCH,), generator=torch.Generator().manual_seed(0))
    resident, private = memory_mb(), memory_mb("RssAnon")
    data = TensorDict.load_memmap(folder)
    minibatch = data[rows]
    resident, private = memory_mb() - resident, memory_mb("RssAnon") - private
    assert minibatch["obs"].sum() == (MINIBATCH * FEATURES if fill else 0)
    print(f"load_memmap and {MINIBATCH} rows: {resident:.0f} MB resident, {private:.0f} MB private")
    return private if fill else resident


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fill", action="store_true", help="write every row before reading")
    fill = parser.parse_args().fill
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "data"
        create(folder, fill)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            added = pool.apply(read, (folder, fill))
            pool.close()
            pool.join()
    sys.exit(0 if added < LIMIT_MB else 1)


if __name__ == "__main__":
    main()

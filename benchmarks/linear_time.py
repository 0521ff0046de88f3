"""Whether any reader takes more than linear time, on inputs of up to 1 MB that repeat one or two pieces.

python benchmarks/linear_time.py

Four times the input should take about four times as long. A reader fails if it takes over ten.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.fuzzing import PIECES, SAMPLES, read_file, text_readers

from selfgym import Rng

SUSPECTS = 4  # for each reader, the slowest inputs at a small size are tried at 250 kB and 1 MB


def seconds(read, start, piece, size):
    text, began = start + piece * (size // len(piece.encode())), time.process_time()
    read(text)
    return time.process_time() - began


def main(folder):
    rng = Rng("linear")
    pieces = [*PIECES, *(rng.choice(PIECES) + rng.choice(PIECES) for _ in range(60))]
    readers = {name: (read, ["", "Answer: "]) for name, read in text_readers().items()}
    for name, sample in SAMPLES.items():
        read = partial(lambda path, text: read_file(path, text.encode()), folder / name)
        readers[name] = (read, [sample, sample[: len(sample) * 2 // 3]])
    worst = 0
    for name, (read, starts) in readers.items():
        cases = [(start, piece) for start in starts for piece in pieces]
        cases.sort(key=lambda case, read=read: -seconds(read, *case, 16_000))
        times = [
            (seconds(read, *case, 1_000_000), seconds(read, *case, 250_000), case[1])
            for case in cases[:SUSPECTS]
        ]
        ratio = max(large / max(small, 0.02) for large, small, _ in times)
        worst = max(worst, ratio)
        print(
            f"{name:<20}{max(times)[0]:6.2f} s at worst, on {max(times)[2]!r}; grows {ratio:.1f} times",
            flush=True,
        )
    return worst > 10


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))

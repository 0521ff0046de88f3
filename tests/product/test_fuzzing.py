"""Seeded noise is read, or refused by the file's name. benchmarks/linear_time.py times the same readers."""

import pytest
from support.fuzzing import PIECES, SAMPLES, read_file, text_readers

from selfgym import Rng

READERS = text_readers()


def noise(rng, most):
    return "".join(rng.choice(PIECES) for _ in range(rng.below(most)))


@pytest.mark.parametrize("name", READERS)
def test_readers_of_replies_and_actions(name):
    rng = Rng("fuzz", name)
    for _ in range(300):
        text = rng.choice(["", "Answer: "]) + noise(rng, 25)
        assert repr(READERS[name](text)) == repr(READERS[name](text))  # or a resumed run would differ


@pytest.mark.parametrize("name", SAMPLES)
def test_readers_of_files(tmp_path, name):
    rng = Rng("fuzz", name)
    assert read_file(tmp_path / name, SAMPLES[name].encode()) is None
    refusals = []
    for _ in range(250):
        data = SAMPLES[name].encode()
        for _ in range(rng.between(1, 3)):
            at = rng.below(len(data) + 1)
            extra = noise(rng, 4).encode() if rng.below(8) else bytes([rng.below(256)])
            data = data[:at] + extra + data[at + rng.choice([0, 0, 1, 5, 30]) :]
        refusals += filter(None, [read_file(tmp_path / name, data)])
    assert refusals
    assert [message for message in refusals if name not in message or len(message) > 2_000] == []

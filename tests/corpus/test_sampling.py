import numpy as np
import pyarrow as pa
import pytest

from pipeline.sampling import digest, draw, sample


def test_draws_are_uniform_and_independent():
    digests = np.arange(20_000, dtype=np.uint64)
    first = draw(digests, "a")
    assert np.histogram(first, 10, (0, 1))[0] == pytest.approx([2000] * 10, rel=0.1)
    for other in (draw(digests, "b"), draw(digests, "a", seed=1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.03


def test_a_sample_of_samples_is_the_sample_of_the_whole():
    texts = [f"{i % 900:010}" for i in range(1000)]
    table = pa.table({"digest": pa.array(map(digest, texts), pa.uint64()), "source": range(1000), "text": texts})
    whole = sample([table], 500)
    assert len(set(whole["text"].to_pylist())) == len(whole) == 50
    assert sample([sample([table[at : at + 100]], 500) for at in range(900, -1, -100)], 500) == whole

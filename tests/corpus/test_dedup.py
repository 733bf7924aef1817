import random

import numpy as np
import pytest
from datasketch import MinHash
from opencc import OpenCC

from pipeline.dedup import matching, minhash
from pipeline.text import views
from pipeline.text.chars import Chars
from tests.command import snapshot, wenmai, write_jsonl


def shingle_hash(shingle):
    value = 0
    for character in shingle:
        value = (value + ord(character)) * minhash.MULTIPLIER % 2**64
    return value >> 32


def test_the_kernel_equals_datasketch(articles):
    letters = Chars.of([*articles[:5], "短文", "𠮷野家的 Abc 123"], views.letters())
    for text, signature in zip(letters.strings(), minhash.sign(letters), strict=True):
        expected = MinHash(minhash.PERMUTATIONS, seed=1, hashfunc=shingle_hash)
        expected.update_batch([text[i : i + minhash.SHINGLE] for i in range(max(1, len(text) - minhash.SHINGLE + 1))])
        assert signature.tolist() == expected.hashvalues.tolist()


def settle(pairs):
    links = np.zeros(len(pairs), matching.LINK)
    links["doc"], links["leader"] = np.array(pairs).T
    for _ in range(matching.MOST_ROUNDS):
        links = matching.accept(matching.offer(matching.to_leaders(links)[0]))
    return {int(link["doc"]): int(link["leader"]) for link in links[links["settled"]]}


def test_a_document_is_dropped_only_for_a_survivor():
    assert settle([(1, 0), (2, 1), (3, 2), (4, 3), (5, 4)]) == {1: 0, 3: 2, 5: 4}
    assert settle([(1, 0), (2, 1), (2, 0)]) == {1: 0, 2: 0}
    long_chain = settle([(i + 1, i) for i in range(100)])
    assert long_chain
    assert not set(long_chain) & set(long_chain.values())


def test_a_full_bucket_gives_one_link_a_document():
    rows = np.zeros(100_000, matching.BAND)
    rows["doc"] = np.arange(len(rows))
    rows["rank"] = np.random.default_rng(0).permutation(len(rows)).astype(np.uint64) | 1 << 63
    pairs = matching.candidates(rows)
    assert len(pairs) == len(rows) - 1
    assert set(pairs["leader"]) == {rows["rank"].argmin()}


def edited(text, changes):
    characters = list(text)
    for at in random.Random(0).sample(range(len(text)), changes):
        characters[at] = "某"
    return "".join(characters)


@pytest.fixture(scope="module")
def planted(tmp_path_factory, articles):
    folder = tmp_path_factory.mktemp("planted")
    originals = [text[:600] for text in articles[1:41]]
    write_jsonl(folder / "original.jsonl", originals)
    write_jsonl(folder / "exact.jsonl", originals[:10])
    write_jsonl(folder / "near.jsonl", [edited(text, 3) for text in originals[10:20]])
    write_jsonl(folder / "traditional.jsonl", map(OpenCC("s2t").convert, originals[20:30]))
    write_jsonl(folder / "far.jsonl", [edited(text, 40) for text in originals[30:]])
    return folder


def deduplicated(inputs, out, *flags):
    result = wenmai("corpus", *inputs, "--out", out, "--until", "dedup", "--set", "filter.min_prose=0", *flags)
    assert result.status == 0, result.err
    return wenmai("docs", out, "--all").records


def test_planted_copies_merge_the_same_way_in_one_part_or_many(planted, tmp_path):
    records = deduplicated([planted], tmp_path / "one")
    assert deduplicated([planted], tmp_path / "many", "--set", "fetch.part_mb=0.001") == records

    by_id = {record["id"]: record for record in records}
    pairs = [(record, by_id[record["duplicate_of"]]) for record in records if record["reason"] == "duplicate"]
    assert all(survivor["kept"] for _, survivor in pairs)
    found = {frozenset(record["url"].removeprefix("https://example.com/") for record in pair) for pair in pairs}
    kinds = ("exact", "near", "traditional")
    assert found == {frozenset({f"original/{i}", f"{kinds[i // 10]}/{i % 10}"}) for i in range(30)}


def test_a_later_batch_loses_to_an_earlier_one_and_leaves_it_alone(planted, tmp_path):
    first = deduplicated([planted / "near.jsonl"], tmp_path / "w")
    before = snapshot(tmp_path / "w/batches/0001")
    both = deduplicated([planted / "near.jsonl", planted / "original.jsonl"], tmp_path / "w")
    assert both[:10] == first
    assert [record["duplicate_of"] for record in both[10:]] == [None] * 10 + [r["id"] for r in first] + [None] * 20
    assert snapshot(tmp_path / "w/batches/0001") == before

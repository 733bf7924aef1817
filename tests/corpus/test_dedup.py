import random
import re
import shutil
import subprocess
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from datasketch import MinHash
from hypothesis import given, settings
from hypothesis import strategies as st
from opencc import OpenCC

from benchmarks.dedup import jaccard
from benchmarks.made_up_text import edited
from pipeline.dedup import candidates, links, minhash
from pipeline.text import views
from pipeline.text.chars import Chars
from tests.command import EXECUTABLE, corpus, deduplicated, snapshot, write_jsonl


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


def test_a_novel_is_signed_without_a_matrix_of_its_shingles():
    novel = "".join(map(chr, np.random.default_rng(0).integers(0x4E00, 0x9FA5, 1_000_000)))
    letters = Chars.of([novel], views.letters())
    minhash.sign(Chars.of(["短文"], views.letters()))
    tracemalloc.start()  # it sees what kernels allocate
    signature = minhash.sign(letters)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert signature.nbytes <= peak < 100_000


def settle(pairs, rounds):
    found = np.zeros(len(pairs), links.LINK)
    found["doc"], found["leader"] = np.array(pairs).T
    found["rank"] = found["doc"]
    for _ in range(rounds):
        found = links.accept(links.offer(links.to_leaders(found)[0]))
    found = links.accept(links.finish(links.lapse(links.to_leaders(found)[0])))
    assert links.OPEN not in found["state"]
    return {int(link["doc"]): int(link["leader"]) for link in found[found["state"] == links.SETTLED]}


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sets(st.tuples(st.integers(0, 14), st.integers(1, 4)), min_size=1), st.integers(0, 3))
def test_rounds_drop_what_one_walk_would_and_only_for_survivors(steps, rounds):
    pairs = [(leader + step, leader) for leader, step in steps]
    dropped = set()
    for doc, leader in sorted(pairs):
        dropped |= {doc} if leader not in dropped else set()
    settled = settle(pairs, rounds)
    assert set(settled) == dropped
    assert not dropped & set(settled.values())


def test_a_chain_of_any_length_is_decided():
    assert settle([(i + 1, i) for i in range(10_000)], 2) == {i + 1: i for i in range(0, 10_000, 2)}


def test_a_full_bucket_gives_one_link_a_document():
    rows = np.zeros(100_000, candidates.BAND)
    rows["doc"] = np.arange(len(rows))
    rows["rank"] = np.random.default_rng(0).permutation(len(rows)).astype(np.uint64) | 1 << 63
    pairs = candidates.candidates(rows)
    assert len(pairs) == len(rows) - 1
    assert set(pairs["leader"]) == {rows["rank"].argmin()}


@pytest.fixture(scope="module")
def planted(tmp_path_factory, articles):
    """Each file's name says what its rows are, and a row's number which original it comes from."""
    folder, rng = tmp_path_factory.mktemp("planted"), random.Random(0)
    originals = [text[:500] for text in articles[1:301]]
    chain = [articles[301][:600]]
    for _ in range(150):
        chain.append(edited(chain[-1], 2, rng))
    long = max(articles[310:400], key=len)
    files = {
        "original": originals,
        "near": [edited(text, 3, rng) for text in originals[:130]],
        "far": [edited(text, 45, rng) for text in originals[130:260]],
        "exact": originals[260:270] * 2,
        "traditional": map(OpenCC("s2t").convert, originals[270:280]),
        "broken": [text[:200] + "\ufffd" * 3 + text[203:] for text in originals[280:290]],
        "spammed": [text[:300] + "真人娱乐" + text[300:] for text in originals[290:]],
        "chain": chain,
        "line": [articles[302].replace("\n", "")[:150]] * 1000,
        # The cleanest is an outlier, so some are dropped for it and hide the others, which are not, from each other.
        "family": [long[:860], *(edited(long[:1000], 1, rng) + "\ufffd" for _ in range(400))],
    }
    for name, texts in files.items():
        write_jsonl(folder / f"{name}.jsonl", texts)
    return folder


@pytest.fixture(scope="module")
def found(planted, tmp_path_factory):
    return by_name(deduplicated(tmp_path_factory.mktemp("dedup"), planted))


def by_name(records):
    """By file and row, as in `near/3`, with the survivor's name."""
    names = {record["id"]: record["url"].removeprefix("https://example.com/") for record in records}
    return {names[r["id"]]: r | {"id": None, "duplicate_of": names.get(r["duplicate_of"])} for r in records}


def merged(found, first, second):
    return found[first]["duplicate_of"] == second or found[second]["duplicate_of"] == first


def of_file(found, name):
    return [record for key, record in found.items() if key.startswith(f"{name}/")]


def test_near_copies_merge_and_far_ones_do_not(found):
    judged = {name for name, record in found.items() if record["reason"] in (None, "duplicate")}
    near = [(f"near/{i}", f"original/{i}") for i in range(130)]
    far = [(f"far/{i}", f"original/{130 + i}") for i in range(130)]
    traditional = [(f"traditional/{i}", f"original/{270 + i}") for i in range(10)]
    for pairs, expected in ((near, True), (far, False), (traditional, True)):
        outcomes = [merged(found, *pair) for pair in pairs if set(pair) <= judged]
        assert len(outcomes) > 0.85 * len(pairs)
        assert set(outcomes) == {expected}


def test_every_copy_names_a_survivor_whose_score_counts_it(found):
    survivors = [record["duplicate_of"] for record in found.values() if record["duplicate_of"]]
    assert all(found[name]["kept"] for name in survivors)
    sizes = {name: record["scores"]["cluster_size"] for name, record in found.items() if record["kept"]}
    assert sizes == {name: 1 + survivors.count(name) for name in sizes}
    assert {2, 3, 1000} <= set(sizes.values())


def test_the_cleanest_copy_survives(found):
    dirty = [record for name in ("broken", "spammed") for record in of_file(found, name)]
    assert not any(record["kept"] for record in dirty)
    assert sum((record["duplicate_of"] or "").startswith("original/") for record in dirty) >= 17


def test_a_chain_of_small_edits_does_not_merge_its_ends(found):
    chain = of_file(found, "chain")
    assert jaccard(chain[0]["text"], chain[-1]["text"]) < 0.2
    kept = [record["text"] for record in chain if record["kept"]]
    assert len(kept) > 5
    assert max(jaccard(*pair) for pair in combinations(kept, 2)) < 0.92
    assert min(jaccard(r["text"], found[r["duplicate_of"]]["text"]) for r in chain if r["duplicate_of"]) > 0.6


def test_a_thousand_copies_of_one_line_leave_one_whole_document(found, articles):
    assert [r["text"] for r in of_file(found, "line") if r["kept"]] == [articles[302].replace("\n", "")[:150]]


def test_copies_of_a_dropped_leader_still_find_each_other(found):
    assert 1 <= sum(record["kept"] for record in of_file(found, "family")) <= 3


def test_the_result_is_the_same_in_any_order_of_files_and_number_of_partitions(planted, found, tmp_path, monkeypatch):
    for number, path in enumerate(sorted(planted.iterdir(), reverse=True)):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / f"in/{number:02}.jsonl").write_text("".join(reversed(path.read_text().splitlines(True))))
    monkeypatch.setattr("spark_jobs.exchange.ROWS_IN_TASK", 2400)  # 16 partitions, where `found` had one
    assert by_name(deduplicated(tmp_path / "w", tmp_path / "in", "--set", "fetch.part_mb=0.3")) == found


def test_a_later_batch_loses_to_an_earlier_one_and_leaves_it_alone(planted, tmp_path):
    first = deduplicated(tmp_path / "w", planted / "broken.jsonl")
    before = snapshot(tmp_path / "w/batches/0001")
    later = shutil.copy(planted / "original.jsonl", tmp_path)
    both = deduplicated(tmp_path / "w", later)
    assert both[:10] == first
    assert {r["duplicate_of"] for r in both[10:]} - {None} == {r["id"] for r in first if r["kept"]}
    assert snapshot(tmp_path / "w/batches/0001") == before
    assert deduplicated(tmp_path / "w", later) == both


def test_every_phase_reports_progress(planted, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.progress.SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr("spark_jobs.tasks.SECONDS_BETWEEN_LOOKS", 0.005)
    log = corpus(tmp_path, planted, "--until", "dedup").err
    for phase in ("trim of batch 1", "signatures", "dedup of batch 1"):
        assert re.search(rf"^{phase}: \d+/\d+", log, re.MULTILINE)
    assert "step 3" in log


@pytest.mark.slow
def test_dedup_ends_with_far_more_signatures_than_the_driver_may_receive(articles, tmp_path):
    rng = random.Random(0)
    source = write_jsonl(tmp_path / "a.jsonl", (edited(rng.choice(articles)[:200], 1, rng) for _ in range(40_000)))
    limit = "spark.conf.spark.driver.maxResultSize=100k"
    command = [EXECUTABLE, "corpus", source, "--out", tmp_path / "w", "--until", "dedup", "--set", limit]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert sum(path.stat().st_size for path in tmp_path.glob("w/batches/*/signatures/*.parquet")) > 100 * 100_000
    assert int(re.search(r"found ([\d,]+) duplicates", done.stderr)[1].replace(",", "")) > 30_000

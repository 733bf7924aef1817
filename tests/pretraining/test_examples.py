import json
import shutil

import numpy as np
import pytest
import torch

from pipeline.tokens.vocabulary import EOS, FIRST_BYTE, FIRST_SENTINEL, PAD
from training.data import Data, Examples, Tokens
from training.objectives.causal import Causal
from training.objectives.example import IGNORED
from training.objectives.span_corruption import SpanCorruption
from training.recipe import Corruption, load_recipe


@pytest.mark.parametrize("length", [16, 64, 512])
def test_input_and_target_give_back_the_text(length):
    objective = SpanCorruption(length, Corruption())
    text = np.arange(1000, 1000 + objective.window)
    densities, span_lengths = [], []
    for seed in range(300):
        example = objective.example(text, np.random.default_rng(seed))
        assert (len(example.encoder), len(example.labels)) == (length, objective.decoder_length)
        target = example.labels[example.labels != IGNORED]
        assert example.decoder[: len(target)].tolist() == [PAD, *target[:-1]]
        assert example.encoder[-1] == target[-1] == EOS

        spans = [span[1:] for span in np.split(target[:-1], np.flatnonzero(target[:-1] < FIRST_BYTE))[1:]]
        pieces = [spans[token - FIRST_SENTINEL] if token < FIRST_BYTE else [token] for token in example.encoder[:-1]]
        assert np.concatenate(pieces).tolist() == text[: example.used].tolist()
        densities.append(sum(map(len, spans)) / example.used)
        span_lengths += map(len, spans)
    assert (min(densities), max(densities)) == pytest.approx((0.15, 0.4), abs=0.04)
    assert np.mean(span_lengths) == pytest.approx(3, abs=0.2)
    assert min(span_lengths) >= 1


def test_a_pass_visits_every_window_once_across_shards(shards):
    stream = np.concatenate([np.fromfile(shards / f"{name}.bin", np.uint16) for name in "ab"])
    tokens = Tokens([shards / "a", shards / "b"])
    examples = Examples(tokens, range(len(tokens)), Causal(200), seed=0)
    assert examples.windows * 200 == len(stream)
    first, second = (
        examples.batch(range(start, start + examples.windows), torch.device("cpu")).labels.T.tolist()
        for start in (0, examples.windows)
    )
    assert sorted(first) == sorted(second) == sorted(stream.reshape(-1, 200).tolist())
    assert first != second


def test_with_no_validation_document_the_end_of_the_training_text_is_held_out(shards, tmp_path):
    folder = shutil.copytree(shards, tmp_path / "shards")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"validation": {"shards": []}}))
    data = Data(folder, load_recipe("gpt-scorer"))
    seen, held_out = (
        e.batch(range(e.windows), torch.device("cpu")).labels.T.to(torch.int16).numpy()
        for e in (data.train, data.held_out)
    )
    assert len(held_out) > 0
    assert not any(row[:32].tobytes() in seen.tobytes() for row in held_out)


@pytest.mark.parametrize("steps", [3, 4, 100, 900])
def test_each_stage_gets_steps_and_only_the_last_decays(steps):
    schedule = load_recipe("t5-demo", steps).schedule
    bounds = schedule.bounds()
    assert bounds[-1] == steps
    assert (np.diff(bounds) > 0).all()
    if steps >= 100:
        peak = schedule.learning_rate
        assert [schedule.rate(bounds[stage] - 1, stage) for stage in (1, 2)] == [peak, peak]
        assert schedule.rate(bounds[1], 2) < peak / 2
        assert 0 < schedule.rate(steps - 1, 3) < peak / 20

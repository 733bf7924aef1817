"""Tiny runs of each recipe, on a made-up language whose annotations are known. They need neither Spark nor spaCy."""

import json
import re
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from pipeline.annotate import files
from pipeline.annotate.asked import Annotation
from pipeline.annotate.tags import ENTITY, IN_ENTITY, IN_PHRASE, MARKS, POS, PROPER_NOUN, RELATION
from pipeline.settings.sections import Train
from pipeline.tokens.vocabulary import SENTENCE_START, WORD_START
from pipeline.workspace.storage import MANIFEST, describe, write_json
from tests.pretraining.conftest import WORDS, shards_of
from training.catalogue import load_recipe
from training.encoders.planning import needs, settled, write_inputs
from training.encoders.recipe import EncoderRecipe
from training.run import Plan, Run

RECIPES = ("bert", "clower", "lert", "ernie1", "ernie2", "ernie3")
ENTITIES = {"北京大学": ("北京", "大学"), "王小明": ("王", "小明"), "沪": ("沪",)}
CONNECTIVES = ("因此", "如果", "而且", "但是")
LEXICON = [*WORDS.split(), *(word for words in ENTITIES.values() for word in words), *CONNECTIVES]
LABELS = {"pos": list("ABCDE"), "entity": ["O", "NAME"], "relation": list("XYZ")}
PHRASE = "科学技术"


def documents(count, seed):
    """Each ends with a character that is too rare for the vocabulary."""
    rng = np.random.default_rng(seed)

    def clause():
        return "".join(rng.choice([*WORDS.split(), *ENTITIES, PHRASE], 6))

    def sentence():
        return f"{clause()}，{rng.choice([*CONNECTIVES, '', ''])}{clause()}。"

    return [
        "".join(sentence() for _ in range(rng.integers(1, 14))) + chr(0x20000 + 500 * seed + i) for i in range(count)
    ]


def tag(text):
    tags = np.zeros((len(text), 4), np.uint8)
    for word in re.finditer("|".join([*sorted(LEXICON, key=len, reverse=True), "."]), text):
        number = LEXICON.index(word[0]) if word[0] in LEXICON else 0
        tags[slice(*word.span()), [POS, ENTITY, RELATION]] = 1 + number % 5, 1, 1 + number % 3
        tags[word.start(), MARKS] = WORD_START | SENTENCE_START * (text[word.start() - 1] == "。")
    for name in re.finditer("|".join(ENTITIES), text):
        tags[slice(*name.span()), ENTITY] = 2
        tags[slice(*name.span()), MARKS] |= PROPER_NOUN
        tags[name.start() + 1 : name.end(), MARKS] |= IN_ENTITY
    for phrase in re.finditer(PHRASE, text):
        tags[phrase.start() + 2, MARKS] |= IN_PHRASE
    return tags


TEXTS = {"train": documents(200, 0), "validation": documents(20, 1)}
TITLES = {text: text[4:24] for texts in TEXTS.values() for text in texts}
DIALOGUES = [
    [f"{text[:9]}{i}", f"{text[9:16]}{i}", f"{text[3:9]}{i}", f"{i}"] for i, text in enumerate(TEXTS["train"][:60])
]
TRIPLES = [
    {"text": text[:40], "head": text[:2], "relation": "喜欢", "tail": text[8:11]} for text in TEXTS["train"][:60]
]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return str(path)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Has `shards`, `annotations`, and a user's files."""
    folder = tmp_path_factory.mktemp("release")
    shards_of(folder / "shards", [TEXTS["train"][:120], TEXTS["train"][120:]], [TEXTS["validation"]])
    listed = {}
    for split, texts in TEXTS.items():
        table = pa.table({"id": texts, "title": [TITLES[text] for text in texts], "text": texts})
        counts = files.write(
            table, lambda some: list(map(tag, some)), path := folder / "annotations" / f"{split}.arrow"
        )
        listed[path.name] = describe(path) | counts | {"split": split}
    write_json(folder / "annotations" / MANIFEST, {"files": listed})
    write_lines(folder / "dialogues.jsonl", [{"turns": turns} for turns in DIALOGUES])
    write_lines(folder / "triples.jsonl", TRIPLES)
    return folder


def tiny(name, **changes):
    table = load_recipe(f"{name}-demo", 21).model_dump()
    widths = {"hidden": 32, "heads": 4, "feed_forward": 64}
    table["model"] |= widths | {"words": 30 * bool(table["model"]["words"])}
    if table["model"]["towers"]:
        table["model"]["towers"] |= widths | {"hidden": 16, "memory": 16}
    table["schedule"]["learning_rate"] = 0.01
    table["data"] |= {"length": 48, "held_out_examples": 16}
    for section, own in changes.items():
        table[section] = own if section == "tasks" else table[section] | own
    return EncoderRecipe.model_validate(table)


@pytest.fixture(scope="session")
def new_run(release, tmp_path_factory):
    def make(name, start=None, share=1, lexicons=(), **changes):
        own = {"ernie1": "dialogues", "ernie3": "triples"}.get(name) if "tasks" not in changes else None
        settings = Train(**{own: [str(release / f"{own}.jsonl")]} if own else {}, lexicons=list(lexicons))
        recipe = settled(tiny(name, **changes), settings)[0]
        recipe, run = start.adapt(recipe) if start else recipe, Run(tmp_path_factory.mktemp(name))
        plan = Plan(recipe_name=name, recipe=recipe, shards=run.relative(release / "shards"))
        if "annotation" in needs(recipe):
            plan.annotation = Annotation(tagger="", version="made-up", labels=LABELS, share=share)
            plan.annotations = run.relative(release / "annotations")
        write_inputs(run, recipe, release / "shards", start)
        run.pin(plan)
        return run

    return make


@pytest.fixture(scope="session")
def batches_of(new_run):
    from training.encoders.data.batches import Batches

    def make(name, **changes):
        run = new_run(name, **changes)
        return Batches(run, run.plan().recipe, [])

    return make


@pytest.fixture(scope="session")
def examples_of(batches_of):
    """Of a shipped recipe's task."""

    @cache
    def make(name, task, count=300):
        data = batches_of(name)
        return [data.example(list(data.recipe.tasks).index(task), number) for number in range(count)], data.train

    return make

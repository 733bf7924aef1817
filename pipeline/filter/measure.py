"""All of the filter's measurements. The thresholds on them are in `pipeline.verdicts`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.filter import language, sensitive, shape
from pipeline.filter.lists import Lists
from pipeline.job import Job
from pipeline.text import views
from pipeline.text.chars import Chars

_SHARES = (
    "blocked",
    "han_share",
    "chinese",
    "garbled",
    "sensitive",
    "planted",
    "main_text",
    "prose",
    "cut_off",
    "repetition",
    "traditional",
)
SCHEMA = pa.schema({"characters": pa.int32()} | dict.fromkeys(_SHARES, pa.float64()))

# One replacement character in ten is as bad as certain mojibake.
_BROKEN_WEIGHT = 10


def check(job: Job) -> None:
    Lists.of(job.settings.filter)
    language.check(job)


def measure(documents: pa.Table, lists: Lists, language_model: str = "") -> dict[str, np.ndarray]:
    texts = documents["text"]
    letters = Chars.of(texts, views.letters())
    titled = Chars.of(pc.binary_join_element_wise(documents["title"], texts, "\n"), views.letters())
    han_share, broken, prose = shape.shares(texts)
    chinese, mojibake = language.identify(texts, language_model)
    scores = {
        "blocked": lists.blocked(documents["url"].to_pylist()),
        "han_share": han_share,
        "chinese": chinese,
        "garbled": np.maximum(mojibake, np.minimum(broken * _BROKEN_WEIGHT, 1)),
        # Counted apart, so that the words of a crime report do not excuse the user's own terms.
        "sensitive": sensitive.density(titled, sensitive.shipped_terms()) + sensitive.density(titled, lists.terms),
        "planted": documents["planted"].to_numpy(),
        "main_text": documents["main_text"].to_numpy(),
        "prose": prose,
        "cut_off": shape.cut_off(texts),
        "repetition": shape.repetition(*letters),
        "traditional": Chars.of(texts, views.only_traditional()).lengths / np.maximum(letters.lengths, 1),
    }
    return {"characters": letters.lengths} | {name: values.round(4) for name, values in scores.items()}

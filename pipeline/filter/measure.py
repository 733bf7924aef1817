"""All of the filter's measurements. The thresholds on them are in `pipeline.verdicts`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.filter import language, sensitive, shape
from pipeline.text import views
from pipeline.text.chars import Chars

SCHEMA = pa.schema(
    {"characters": pa.int32()}
    | dict.fromkeys(("han_share", "chinese", "garbled", "sensitive", "prose", "repetition"), pa.float64())
)

# One replacement character in ten is as bad as certain mojibake.
_BROKEN_WEIGHT = 10


def measure(documents: pa.Table, language_model: str = "") -> dict[str, np.ndarray]:
    texts = documents["text"]
    titled = pc.binary_join_element_wise(documents["title"], texts, "\n")
    letters = Chars.of(texts, views.letters())
    han_share, broken, prose = shape.shares(texts)
    chinese, mojibake = language.identify(texts, language_model)
    scores = {
        "han_share": han_share,
        "chinese": chinese,
        "garbled": np.maximum(mojibake, np.minimum(broken * _BROKEN_WEIGHT, 1)),
        "sensitive": sensitive.density(Chars.of(titled, views.letters())),
        "prose": prose,
        "repetition": shape.repetition(*letters),
    }
    return {"characters": letters.lengths} | {name: values.round(4) for name, values in scores.items()}

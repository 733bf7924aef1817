"""All of the quality stage's measurements. The thresholds on them are in `pipeline.verdicts`."""

import numpy as np
import pyarrow as pa

from pipeline.quality import coherence
from pipeline.quality.classifier import Classifier
from pipeline.text import views
from pipeline.text.chars import Chars

SCHEMA = pa.schema(dict.fromkeys(("quality", "cohesion", "keyword"), pa.float64()))


def measure(documents: pa.Table, classifier: Classifier) -> dict[str, np.ndarray]:
    texts = documents["text"]
    quality = classifier.probability(Chars.of(texts, views.folded()))
    signs = coherence.measure(*Chars.of(texts, views.folded_in_lines()), classifier.table[:, 0])
    return {name: values.round(4) for name, values in zip(SCHEMA.names, (quality, *signs), strict=True)}

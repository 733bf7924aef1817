"""Random choices that depend only on a document's text and a seed, and so not on workers or order."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash


def digest(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode())


def scramble(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser: a bijection of uint64 in which each input bit reaches every output bit."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)


def draw(digests: np.ndarray, purpose: str, seed: int = 0) -> np.ndarray:
    """A number in [0, 1) for each digest. Draws for different purposes are independent."""
    return (scramble(digests ^ np.uint64(digest(f"{purpose}/{seed}"))) >> 11) / 2**53


def sample(tables: Iterable[pa.Table], characters: int, schema: pa.Schema | None = None) -> pa.Table:
    """The distinct texts with the lowest draws, as many as reach `characters`, in the order of their draws.

    The tables have `text` and `digest` columns, and `schema` is needed if there may be none. A sample of samples
    equals the sample of the whole, so tasks can each take one and merge them in any order.
    """
    held = [schema.empty_table()] if schema else []
    for table in tables:
        held.append(table)
        if sum(t.nbytes for t in held) > 8 * characters:
            held = [_lowest(pa.concat_tables(held), characters)]
    return _lowest(pa.concat_tables(held), characters)


def _lowest(table: pa.Table, characters: int) -> pa.Table:
    # Of equal texts, the other columns choose one, so that the order of arrival does not.
    table = table.sort_by([(name, "ascending") for name in table.column_names if name != "text"])
    _, order = np.unique(draw(table["digest"].to_numpy(), "sample"), return_index=True)
    lengths = pc.utf8_length(table["text"]).to_numpy()[order]
    return table.take(order[np.cumsum(lengths) - lengths < characters])

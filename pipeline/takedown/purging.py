"""Takes the documents that batches have erased out of the releases that hold them.

A task makes new files for one part, under the batch. The driver then links them into each release, and writes its
manifest last. A purge that is killed is finished by the next run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

from pipeline.release import corpus, linking, manifest, report
from pipeline.takedown.erasing import erased_ids, has_id
from pipeline.tokens import shards
from pipeline.tokens.vocabulary import FILES
from pipeline.workspace.layout import Workspace
from pipeline.workspace.outputs import Output
from pipeline.workspace.parts import DECIDING
from pipeline.workspace.storage import MANIFEST, Place, delete, fingerprint, read_manifest, sizes_under, write_json
from pipeline.workspace.tables import read_table, row_groups


@dataclass(frozen=True)
class Held:
    """A part's corpus file in one release."""

    release: int
    path: Place
    entry: dict[str, Any]
    tokenizing: shards.Tokenizing | None  # None if the release has no shards

    def holds(self, ids: list[str]) -> int:
        return pc.sum(has_id(read_table(self.path, ["id"]), ids), min_count=0).as_py() if self.path.is_file() else 0


@dataclass(frozen=True)
class Remade:
    release: int
    part: str
    corpus: linking.Stored
    shards: linking.Stored


def holdings(workspace: Workspace, parts: Sequence[str]) -> dict[str, list[Held]]:
    found: dict[str, list[Held]] = {part: [] for part in parts}
    for number in workspace.releases():
        release, folder, how = workspace.manifest(number), workspace.shards(number), None
        if stored := read_manifest(folder / MANIFEST):
            files = {name: stored["files"][name] for name in FILES}
            how = shards.Tokenizing(workspace, stored["tokenizer"], folder, files, release["settings"]["tokenize"])
        for name, entry in release["files"].items():
            if (part := corpus.part_name(name)) in found:
                found[part].append(Held(number, workspace.release(number) / name, entry, how))
    return found


def remake(workspace: Workspace, part: str, holders: list[Held]) -> Iterator[Remade]:
    ids = erased_ids(workspace, part)
    batch, number = map(int, part.split("-"))
    for held in holders:
        # Told by the count, because an earlier try may have replaced the file and not yet the manifest.
        left = len(read_table(held.path, ["id"])) - held.holds(ids) if held.path.is_file() else 0
        if left == held.entry["documents"]:
            continue
        files: linking.Stored = {}
        tokens: linking.Stored = {}
        if left:
            output = Output(workspace.batch(batch) / "release", number, fingerprint(held.entry["sha256"], ids))
            tables = (table.filter(pc.invert(has_id(table, ids))) for table in row_groups(held.path))
            (entry,) = corpus.written(output, filter(len, tables), left).values()
            files[corpus.file_name(part)] = (output.file(), entry)
            if held.tokenizing:
                tokenized = held.tokenizing.output(part, entry)
                if not tokenized.done():
                    held.tokenizing.write(output.file(), tokenized)
                tokens = shards.files_of(part, tokenized)
        yield Remade(held.release, part, files, tokens)


def amend(workspace: Workspace, number: int, remade: list[Remade]) -> int:
    """Returns how many documents the release's corpus has lost."""
    folder, release = workspace.release(number), workspace.manifest(number)
    parts = {one.part for one in remade}
    if remade:
        delete(workspace.annotations(number))  # they hold text, and a run that needs them makes them again
    _amend_shards(workspace.shards(number), remade)
    files = {name: entry for name, entry in release["files"].items() if corpus.part_name(name) not in parts}
    files |= linking.link(folder, {name: file for one in remade for name, file in one.corpus.items()})
    _delete_unlisted(folder / "corpus", {name.removeprefix("corpus/") for name in files} | {"empty.parquet"})

    before = report.stored_examples(folder)
    erased = {part: set(erased_ids(workspace, part)) for part in {e["part"] for own in before.values() for e in own}}
    examples = {verdict: [e for e in own if e["id"] not in erased[e["part"]]] for verdict, own in before.items()}
    counts = release["counts"]
    lost = counts["kept"] - sum(entry["documents"] for entry in files.values())
    if lost:
        counts["kept"] = counts["kept_after"][DECIDING[-1]] = counts["kept"] - lost
        counts["dropped"]["removed"] = counts["dropped"].get("removed", 0) + lost
    if lost or examples != before:
        takedowns = [takedown.name for takedown in workspace.state().takedowns if takedown.purge]
        release["purges"].append({"time": manifest.now(), "documents": lost, "takedowns": takedowns})
        manifest.seal(folder, release | {"files": dict(sorted(files.items()))}, examples)
    return lost


def _amend_shards(folder: Place, remade: list[Remade]) -> None:
    stored = read_manifest(folder / MANIFEST)
    if stored and remade:
        replaced = tuple(f"{split}-{one.part}." for one in remade for split in shards.SPLITS)
        files = {name: entry for name, entry in stored["files"].items() if not name.startswith(replaced)}
        files |= linking.link(folder, {name: file for one in remade for name, file in one.shards.items()})
        stored = shards.manifest_of(files, stored["tokenizer"], stored["vocabulary_size"])
        write_json(folder / MANIFEST, stored)
    _delete_unlisted(folder, {*stored["files"], MANIFEST} if stored else set())


def _delete_unlisted(folder: Place, listed: set[str]) -> None:
    for name in sizes_under(folder).keys() - listed:
        delete(folder / name)

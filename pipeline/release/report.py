"""report.html: one file with no scripts, made from a release's manifest and examples alone."""

from functools import cache
from importlib import resources
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from pipeline.progress import log
from pipeline.release import charts
from pipeline.release.examples import Examples
from pipeline.release.statistics import SCRIPTS
from pipeline.verdicts import RULES
from pipeline.workspace import vital
from pipeline.workspace.storage import Place, read_bytes, replacing


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    environment.filters |= {"number": "{:,}".format, "signed": "{:+,}".format, "score": "{:,.4g}".format}
    return environment.from_string((resources.files(__package__) / "report.html").read_text("utf-8"))


def write(folder: Place, manifest: dict[str, Any], examples: Examples) -> None:
    """The examples are stored beside the page, so that a purge can write it again without some."""
    histograms = {"perplexity": charts.perplexity(manifest), "quality": charts.quality(manifest)}
    page = _template().render(manifest, examples=examples, histograms=histograms, rules=RULES, scripts=SCRIPTS)
    vital.write(folder / "examples.json", examples)
    with replacing(folder / "report.html") as temporary:
        temporary.write_text(page, "utf-8")


def stored_examples(folder: Place) -> Examples:
    return vital.read(folder / "examples.json") or {}


def is_whole(folder: Place) -> bool:
    page = folder / "report.html"
    return page.is_file() and read_bytes(page).endswith(b"</html>")


def mend(folder: Place, manifest: dict[str, Any]) -> bool:
    if is_whole(folder):
        return False
    log.warning("%s is missing or cut short, and is rebuilt.", folder / "report.html")
    write(folder, manifest, stored_examples(folder))
    return True

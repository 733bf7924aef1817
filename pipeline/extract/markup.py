"""Parses a page, and gives it back as well-formed markup that a simple scan can read."""

import numpy as np
from selectolax.lexbor import LexborHTMLParser

from pipeline.extract.slimming import slim


def parse(page: str) -> tuple[str, np.ndarray] | None:
    """The `<title>` and the body's markup in UTF-8, or None if parsing would cost too much."""
    slimmed = slim(page.encode())
    if slimmed is None:
        return None
    tree = LexborHTMLParser(slimmed)
    element, body = tree.css_first("title"), tree.body
    title = " ".join(element.text().split()) if element else ""
    return title, np.frombuffer(((body and body.html) or "").encode(), np.uint8)

"""Named groups of settings."""

from typing import Any

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "default": {},
    # Meituan's WenJin method taken literally, with cc_net's limits where it gives none. It loses most good pages.
    "wenjin": {
        "filter": {"min_characters": 300},
        "perplexity": {"cascade": False, "allow_for_genre": False, "calibrate_on": "crawl", "curve": "buckets"},
        "classifier": {"start": "crawl", "longest_gram": 3, "rounds": 5, "flip_up": 0.9, "flip_down": 0.1},
        "quality": {"threshold": 0.5, "min_cohesion": 0, "max_keyword": 1},
    },
}

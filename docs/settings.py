"""Writes docs/settings.md from the settings classes."""

import json
from pathlib import Path

from pipeline.settings.sections import Settings

INTRODUCTION = """# Settings

Every command takes `--config FILE.toml` and `--set section.key=value`. A flag wins over the file. On the command line
a list is written `a,b`.

```toml
[filter]
min_characters = 200

[spark.conf]
"spark.driver.memory" = "4g"
```

A workspace remembers every section but `annotate`, `train`, `finetune`, `distill`, `slurm` and `spark`. A new value is
printed, and applies to all batches in the next release. To go back to a default, set it; an empty value unsets a file
name.
`preset=wenjin` sets [several at once](quality.md#the-preset-wenjin).

A threshold changes only verdicts, so nothing is measured twice. Any other setting of a stage makes that stage, and
those after it, measure or fit again. `docs` and `explain` take thresholds without storing them, to try one out.

| setting | default | threshold | meaning |
|---|---|---|---|
"""


def render() -> str:
    rows = (
        f"| `{name}.{key}` | `{json.dumps(field.default)}` | {'yes' * (key in section.thresholds())} "
        f"| {field.description} |\n"
        for name, section in Settings()
        for key, field in type(section).model_fields.items()
    )
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(render())

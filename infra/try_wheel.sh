#!/usr/bin/env bash
# Builds the wheel, installs it outside the checkout, and takes the demo to an exported model with it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
packages='import sysconfig; print(sysconfig.get_path("purelib"))'

"$root/.venv/bin/python" -m build --wheel --outdir "$scratch" "$root"
cd "$scratch"
"$root/.venv/bin/python" -m venv env
env/bin/pip install --quiet --no-deps wenmai-*.whl
# The dependencies are borrowed from .venv. Its .pth files are not read, so the checkout stays out of reach.
"$root/.venv/bin/python" -c "$packages" >"$(env/bin/python -c "$packages")/dependencies.pth"
export SPARK_HOME=$("$root/.venv/bin/python" -c "$packages")/pyspark

AIRFLOW_HOME=$scratch/airflow env/bin/python - <<'PYTHON'
import sys

import dags.wenmai_corpus, dags.wenmai_distill, dags.wenmai_pretrain, pipeline, spark_jobs, training

for package in (dags, pipeline, spark_jobs, training):
    assert package.__file__.startswith(sys.prefix), package.__file__
PYTHON
# It may neither download nor compile C++.
HF_HUB_OFFLINE=1 CXX=false TORCH_EXTENSIONS_DIR=$scratch/extensions env/bin/wenmai demo --out demo \
    --set gpt.tokens=20000 --set train.steps=6
test -s demo/runs/t5-demo/hf/model.safetensors

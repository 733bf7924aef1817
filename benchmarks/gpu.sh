#!/usr/bin/env bash
# The tests and benchmarks of training on one GPU, with no Java, compiler or install of Wenmai.
#
#     bash benchmarks/gpu.sh REFERENCE
#
# The Python 3.14 on the PATH needs torch, transformers, accelerate and megatron-core. The rest go into a temporary folder.
# With no network, `bash benchmarks/gpu.sh --download FOLDER` fetches them beforehand, on a machine with the same
# Python, and PIP_NO_INDEX=1 PIP_FIND_LINKS=FOLDER makes this use them.
set -euo pipefail
reference=$(realpath "${2:-$1}")
cd "$(dirname "$0")/.."
small=(ahocorasick-rs chardet fastwarc hypothesis ijson numba onnx onnx-ir onnxruntime opencc orjson packaging psutil)
small+=(pyarrow pydantic pytest pytest-xdist requests rich rjieba scikit-learn seqeval tensorboard torchmetrics typer)
small+=(universal-pathlib xxhash)
if [ "$1" = --download ]; then
    exec python3 -m pip download --dest "$reference" "${small[@]}"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m pip install --quiet --prefix "$scratch" "${small[@]}"
PYTHONPATH=$PWD:$(find "$scratch" -maxdepth 4 -type d -name '*-packages' | paste -sd:)
export PYTHONPATH

# The tests are small and mostly wait for imports, so they run together. Benchmarks need the GPU to themselves.
OMP_NUM_THREADS=1 python3 -m pytest -q -p no:cacheprovider -n auto --maxprocesses 14 --dist worksteal \
    tests/{pretraining,encoders,finetuning,distillation}
for name in ${BENCHMARKS-memory speed}; do
    python3 -m "benchmarks.pretraining.$name" "$reference" --cache "$scratch/cache"
done

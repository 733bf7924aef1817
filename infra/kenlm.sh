#!/usr/bin/env bash
# Installs KenLM's Python package, which reads binary models and is the tests' reference for ARPA ones.
#
#     bash infra/kenlm.sh PYTHON
#
# Its release holds C++ from a Cython too old for this Python, so that is generated again.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m pip download --quiet --no-deps --no-binary kenlm --dest "$scratch" kenlm==0.3.0
"$1" -m pip install --quiet --target "$scratch/tools" cython
tar -xf "$scratch"/kenlm-*.tar.gz -C "$scratch"
PYTHONPATH=$scratch/tools "$1" -m cython -3 --cplus "$scratch"/kenlm-*/python/kenlm.pyx
"$1" -m pip install --quiet "$scratch"/kenlm-*/

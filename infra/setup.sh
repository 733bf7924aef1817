#!/usr/bin/env bash
# Installs whatever is missing, and leaves .venv/bin/wenmai. With nothing missing it uses no network.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
    echo "error: $1" >&2
    exit 1
}

# install WHAT "APT PACKAGES" "BREW PACKAGES"
install() {
    echo "Installing $1." >&2
    # shellcheck disable=SC2086
    if command -v apt-get >/dev/null; then
        local apt="env DEBIAN_FRONTEND=noninteractive apt-get -q"
        if [ "$(id -u)" != 0 ]; then
            command -v sudo >/dev/null || fail "Wenmai needs $1. Ask an administrator to install: $2"
            apt="sudo $apt"
        fi
        $apt update >&2
        $apt install -y --no-install-recommends $2 >&2
    elif command -v brew >/dev/null; then
        brew install $3 >&2
    else
        fail "Wenmai needs $1, and found neither apt nor brew to install it with."
    fi
}

has_java() {
    local version
    version=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p') || return 1
    [ "${version:-0}" -ge 17 ]
}

is_right_python() {
    [[ $("$1" --version 2>/dev/null) == "Python $version."* ]]
}

# Few distributions package this very version, so uv fetches a build of it.
fetch_python() {
    python3 -c 'import ensurepip' 2>/dev/null || install "Python's venv" python3-venv python3
    python3 -m venv "$scratch/uv" &&
        "$scratch/uv/bin/pip" install --quiet --disable-pip-version-check uv >&2 &&
        "$scratch/uv/bin/uv" python install --no-bin "$version" >&2 &&
        "$scratch/uv/bin/uv" python find --system "$version"
}

if ! has_java; then
    install "Java 17" openjdk-17-jre-headless openjdk@17 || true
    # Debian 13 has no Java 17, and brew keeps this one off the PATH.
    has_java || if command -v apt-get >/dev/null; then
        install "Java" default-jre-headless ""
    else
        brew link --force openjdk@17 >&2
    fi
    has_java || fail "Java 17 or newer is still not found. Check JAVA_HOME (${JAVA_HOME:-unset}) and the PATH."
fi

stamp=$(cat .python-version pyproject.toml infra/constraints.txt <(pwd) | cksum)
if [ -x .venv/bin/wenmai ] && [ "$(cat .venv/installed 2>/dev/null)" = "$stamp" ]; then
    exit 0
fi

c++ --version >/dev/null 2>&1 || install "a C++ compiler" build-essential gcc # for fastText and megatron-core
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
version=$(cat .python-version)
python=${PYTHON:-python$version}
if ! is_right_python "$python"; then
    [ -z "${PYTHON:-}" ] || fail "PYTHON=$PYTHON is not Python $version."
    python=$(fetch_python) || fail "Python $version could not be fetched. Install it, or name it with PYTHON=..."
fi
if ! "$python" -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null; then
    install "Python's venv and headers" "python$version-venv python$version-dev" "python@$version"
fi

is_right_python .venv/bin/python && [ -x .venv/bin/pip ] || "$python" -m venv --clear .venv
pip=(.venv/bin/python -m pip install --disable-pip-version-check --constraint infra/constraints.txt)
torch=$(grep '^torch==' infra/constraints.txt)
if [ "$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then
    # The default build for Linux brings gigabytes of CUDA. Ask pip's own sources for the CPU build, then PyTorch's.
    "${pip[@]}" --quiet --no-deps "$torch+cpu" 2>/dev/null ||
        "${pip[@]}" --no-deps --index-url https://download.pytorch.org/whl/cpu "$torch+cpu" >&2 ||
        echo "warning: No CPU build of torch could be had. Taking the default one, which is larger." >&2
fi
"${pip[@]}" --editable '.[all,airflow,dev]' >&2

echo "Compiling the extractor's kernels." >&2
echo '<p>第一次运行之前，先把内核编译好。</p>' >"$scratch/page.html"
.venv/bin/wenmai preview "$scratch/page.html" >/dev/null
echo "$stamp" >.venv/installed

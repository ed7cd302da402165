#!/bin/sh
# Build or update the project's environment when needed, and print its folder.
#   ROUTE=conda|pip   choose the route (default: the one already built, else conda if there is one)
#   PYTHON=...        the interpreter for the pip route (default: python3)
#   TORCH=...         pip arguments that install torch first, e.g. TORCH="torch==2.13.0"
set -eu
cd "$(dirname "$0")/.."

conda_tool=$(command -v micromamba || command -v mamba || command -v conda || true)
if [ -n "${ROUTE:-}" ]; then route=$ROUTE
elif [ -f .conda/.built ]; then route=conda
elif [ -f .venv/.built ] || [ -z "$conda_tool" ]; then route=pip
else route=conda
fi

fail() { echo "$1" >&2; exit 1; }

build_conda() {
    [ -n "$conda_tool" ] || fail "The conda route needs micromamba, mamba or conda. Or use ROUTE=pip."
    # `create` would wipe an existing environment, along with anything the learner added to it.
    if [ -d "$prefix/conda-meta" ]; then verb=update; else verb=create; fi
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
        "$conda_tool" env "$verb" --prefix "$prefix" --file environment.yml
}

build_pip() {
    python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "tdlearn needs Python 3.11 or later. Name one with PYTHON=python3.12, or install micromamba."
    [ -x "$prefix/bin/pip" ] || "$python" -m venv "$prefix"
    # shellcheck disable=SC2086  # TORCH may hold several arguments
    [ -z "${TORCH:-}" ] || "$prefix/bin/python" -m pip install $TORCH
    "$prefix/bin/python" -m pip install -e '.[dev]'
}

case $route in
    conda) prefix=$PWD/.conda ;;
    pip) prefix=$PWD/.venv ;;
    *) fail "ROUTE must be conda or pip, not '$route'." ;;
esac

wanted=$(cat environment.yml pyproject.toml | cksum)
if [ "$(cat "$prefix/.built" 2>/dev/null)" != "$wanted" ]; then
    echo "Building the environment in $prefix. The first time takes a few minutes." >&2
    "build_$route" >&2
    echo "$wanted" > "$prefix/.built"
fi
echo "$prefix"

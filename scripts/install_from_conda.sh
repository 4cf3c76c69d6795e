#!/usr/bin/env bash
# Puts tools into .cache/NAME whose Debian builds are too old: install_from_conda.sh NAME
set -euo pipefail
cd "$(dirname "$0")/.."

is_optional=false
case ${1:-} in
  # Only cooperative matrices need these two.
  shaderc) packages=(shaderc=2026.3) is_optional=true ;;
  lavapipe) packages=(mesa-lavapipe=26.2.3 vulkan-validation-layers=1.4.341.0) is_optional=true ;;
  emscripten) packages=(emscripten=4.0.9) ;;
  # That Emscripten brings an older one, with which it cannot optimize.
  binaryen) packages=(binaryen=121) ;;
  # Debian's has no doubles in WebAssembly.
  highway) packages=(--no-deps libhwy=1.4) ;;
  # The oldest that the npm package supports.
  node20) packages=(nodejs=20) ;;
  python3.*) packages=("python=${1#python}") ;;
  *)
    echo "usage: $0 shaderc|lavapipe|emscripten|binaryen|highway|node20|python3.N" >&2
    exit 2
    ;;
esac

folder=$PWD/.cache/$1
[ "$(cat "$folder/packages" 2>/dev/null)" != "${packages[*]}" ] || exit 0
if ! command -v micromamba >/dev/null; then
  ! $is_optional || exit 0
  echo "error: installing $1 needs micromamba on the PATH; see https://mamba.readthedocs.io" >&2
  exit 1
fi
echo "installing ${packages[*]}" >&2
rm -rf "$folder"
micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$folder/packages"

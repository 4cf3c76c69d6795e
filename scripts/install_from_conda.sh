#!/usr/bin/env bash
# Debian's Vulkan tools are too old for cooperative matrices. Where micromamba is present, this puts
# conda-forge's in .cache/: install_from_conda.sh shaderc|lavapipe
set -euo pipefail
cd "$(dirname "$0")/.."

case ${1:-} in
  shaderc) packages=(shaderc=2026.3) ;;
  lavapipe) packages=(mesa-lavapipe=26.2.3 vulkan-validation-layers=1.4.341.0) ;;
  *)
    echo "usage: $0 shaderc|lavapipe" >&2
    exit 2
    ;;
esac

folder=$PWD/.cache/$1
if ! command -v micromamba >/dev/null || [ "$(cat "$folder/packages" 2>/dev/null)" = "${packages[*]}" ]; then
  exit 0
fi
echo "installing ${packages[*]}" >&2
rm -rf "$folder"
micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$folder/packages"

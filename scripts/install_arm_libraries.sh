#!/usr/bin/env bash
# Unpacks Debian's arm64 builds of the runtime's dependencies into .cache/arm64. apt gets a state of
# its own there, so this needs no root and adds no architecture to the system.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(libflatbuffers-dev libflatbuffers2 libfmt-dev libfmt9 libgmock-dev libgtest-dev
  libhwy-dev libhwy1 libxxhash-dev flatbuffers-compiler)
folder=$PWD/.cache/arm64
[ "$(cat "$folder/packages" 2>/dev/null)" != "${packages[*]}" ] || exit 0

echo "unpacking ${packages[*]} for arm64" >&2
rm -rf "$folder"
mkdir -p "$folder/apt/lists/partial"
cd "$folder/apt"
touch status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$PWD"
  -o Dir::State::lists="$PWD/lists" -o Dir::State::status="$PWD/status" -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update
"${apt[@]}" download "${packages[@]}"
for package in *.deb; do dpkg-deb --extract "$package" "$folder"; done
rm -rf "$folder/apt"
echo "${packages[*]}" >"$folder/packages"

#!/usr/bin/env bash
# Builds Debian's sources of the runtime's dependencies for another system, with cmake/SYSTEM.cmake,
# into .cache/SYSTEM: install_libraries.sh aarch64|wasm|windows
set -euo pipefail
cd "$(dirname "$0")/.."

case ${1:-} in
  aarch64 | wasm) sources=(fmtlib googletest) ;;
  windows) sources=(fmtlib googletest highway) ;;
  *)
    echo "usage: $0 aarch64|wasm|windows" >&2
    exit 2
    ;;
esac

toolchain=$PWD/cmake/$1.cmake
folder=$PWD/.cache/$1
recipe=$(cat "$0" "$toolchain" | sha256sum)
[ "$(cat "$folder/recipe" 2>/dev/null)" != "$recipe" ] || exit 0

echo "building ${sources[*]} for $1" >&2
scripts/install_packages.sh cross
rm -rf "$folder"
mkdir -p "$folder/work/lists/partial" "$folder/include"
# Only the headers of these are used. Those of FlatBuffers must match the system's flatc.
cp -r /usr/include/flatbuffers /usr/include/xxhash.h "$folder/include"
[ "$1" != aarch64 ] || cp -r /usr/include/hwy "$folder/include"

# apt gets a state of its own, with the sources of the archives that it knows, so this needs no root.
cd "$folder/work"
# shellcheck disable=SC2016
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' | sort -u >sources.list
apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=-
  -o Dir::Cache="$PWD" -o Dir::State::lists="$PWD/lists" -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update
"${apt[@]}" source "${sources[@]}" >/dev/null

for name in "${sources[@]}"; do
  # The tests' libraries are not hot, and build much faster unoptimized.
  level=$([ "$name" = googletest ] && echo -O0 || echo -Oz)
  cmake -S "$name"-*/ -B "build-$name" -G Ninja --toolchain "$toolchain" --install-prefix "$folder" \
    --log-level=ERROR --no-warn-unused-cli -Wno-dev -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_FLAGS_RELEASE="$level -DNDEBUG -w" -DCMAKE_CXX_STANDARD=20 -DBUILD_TESTING=OFF \
    -DFMT_DOC=OFF -DFMT_TEST=OFF -DFMT_OS=OFF \
    -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF -DHWY_ENABLE_TESTS=OFF >/dev/null
  cmake --build "build-$name" --target install >"$name.log" || { cat "$name.log" && exit 1; }
done
# Only the headers of Highway's contrib are used, so its library is not built.
[ "$1" != windows ] || cp -r highway-*/hwy/contrib "$folder/include/hwy"
rm -rf "$folder/work"
echo "$recipe" >"$folder/recipe"

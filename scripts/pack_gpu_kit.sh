#!/usr/bin/env bash
# Makes the folder that measures a GPU on a machine with only a driver.
set -euo pipefail
if [ $# -ne 3 ]; then
  echo "usage: $0 BENCHMARK TESTS FOLDER" >&2
  exit 2
fi
benchmark=$1 tests=$2 kit=$3
root=$(dirname "$0")/..
largest_mib=48

# Each line is the name and the path of a library that these files load, other than glibc's. A
# driver needs the machine's own glibc, so that is never carried.
needs() {
  ldd "$@" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread)\.so/ { print $1, $3 }' | sort -u
}

mkdir "$kit" "$kit/lib" "$kit/fallback"
install -s "$benchmark" "$kit/gpu_benchmark"
install -s "$tests" "$kit/gpu_tests"
install "$root/benchmarks/gpu/run.sh" "$kit"
install -m 644 "$root/LICENSE" "$kit"
"$benchmark" --list >"$kit/models"
"$tests" --gtest_list_tests --gtest_filter='Vulkan*:CooperativeMatrices.*:-*Validation*' |
  awk '/^[^ ]*\.( |$)/ { suite = $1 } /^  / { print suite $1 }' >"$kit/tests"
git -C "$root" describe --always --dirty >"$kit/commit" || echo unknown >"$kit/commit"

# What a driver may load too goes into fallback/. NVIDIA's needs EGL and X11 even with no display.
for name in libvulkan.so.1 libstdc++.so.6 libEGL.so.1 libXext.so.6; do
  path=$("${CXX:-c++}" -print-file-name=$name)
  if [ ! -f "$path" ]; then
    echo "error: the kit needs $name, which is not installed" >&2
    exit 1
  fi
  echo "$name $path"
  needs "$path"
done | while read -r name path; do install -s "$path" "$kit/fallback/$name"; done
needs "$benchmark" "$tests" | while read -r name path; do
  [ -e "$kit/fallback/$name" ] || install -s "$path" "$kit/lib/$name"
done

kib=$(du --summarize --apparent-size --block-size=1K "$kit" | cut -f 1)
if ((kib > largest_mib * 1024)); then
  echo "error: $kit has $kib KiB, and the limit is $largest_mib MiB" >&2
  exit 1
fi
glibc=$(objdump -p "$kit"/gpu_* "$kit"/lib/* | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
echo "$kit has $(((kib + 1023) / 1024)) MiB. Copy it to a machine with glibc $glibc or later, and start run.sh."

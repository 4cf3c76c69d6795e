#!/usr/bin/env bash
# Installs the Debian packages of some groups that are missing: install_packages.sh GROUP...
set -euo pipefail

packages=()
for group in "${@:-}"; do
  case $group in
    build)
      packages+=(ccache cmake esbuild flatbuffers-compiler g++ glslc libcli11-dev libcurl4-openssl-dev
        libedit-dev libflatbuffers-dev libfmt-dev libgmock-dev libgtest-dev libhwy-dev libisal-dev
        libprotozero-dev libpugixml-dev libsimdjson-dev libssl-dev
        libtomlplusplus-dev libutf8proc-dev libvulkan-dev libxxhash-dev libyaml-cpp-dev libzip-dev
        ninja-build nlohmann-json3-dev pkg-config python3-xstatic-dagre)
      ;;
    test)
      packages+=(chromium fish fonts-dejavu-core git libegl1 mesa-vulkan-drivers openssl parallel
        vulkan-validationlayers zsh)
      ;;
    gpu-kit) packages+=(libegl1 libvulkan1 libxext6) ;;
    python) packages+=(ca-certificates python3 python3-venv) ;;
    rust) packages+=(ca-certificates cargo-web rustc-web) ;;
    rust-lint) packages+=(rust-web-clippy rustfmt-web) ;;
    wheel) packages+=(python3-dev) ;;
    clang) packages+=(clang-22 libclang-rt-22-dev lld-22 llvm-22) ;;
    arm) packages+=(g++-aarch64-linux-gnu qemu-user) ;;
    cross) packages+=(dpkg-dev googletest) ;;
    windows) packages+=(g++-mingw-w64-x86-64-posix wine wine64) ;;
    browser) packages+=(chromium) ;;
    lint) packages+=(clang-format-19 clang-tidy-22) ;;
    benchmark) packages+=(asterisk-core-sounds-en asterisk-core-sounds-en-wav dict-devil fortunes time) ;;
    node) packages+=(nodejs npm) ;;
    *)
      echo "usage: $0 build|test|gpu-kit|python|rust|rust-lint|wheel|clang|arm|cross|windows|browser|lint|benchmark|node..." >&2
      exit 2
      ;;
  esac
done

if ! command -v apt-get >/dev/null; then
  echo "note: there is no apt-get here, so install these or their equivalents: ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  # shellcheck disable=SC2016
  if ! dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null; then
    missing+=("$package")
  fi
done
[ ${#missing[@]} -gt 0 ] || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
echo "installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null

#!/usr/bin/env bash
# Installs Debian's Rust, unless a new enough one is here: install_rust.sh [lint]
set -euo pipefail
cd "$(dirname "$0")/.."

needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' src/text/shim/Cargo.toml)
is_new_enough() {
  local found
  found=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) &&
    printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet
}

is_new_enough || scripts/install_packages.sh rust
if ! is_new_enough; then
  echo "error: generating text needs cargo $needed or later on the PATH; see https://rustup.rs" >&2
  exit 1
fi
if [ "${1:-}" = lint ] && ! { cargo clippy --version && cargo fmt --version; } &>/dev/null; then
  scripts/install_packages.sh rust-lint
fi

#!/bin/sh
# The GPU kit's script. Each part is a process with a time limit, so that one crash or hang costs
# only that part.
set -u

usage() {
  cat <<END
usage: $0 [--output FILE] [--seconds N] [--only PATTERN]... [--tiny]

Checks and times taper on this machine's best GPU, and times its CPU engine.

  --output FILE   Where the JSON goes. Default: gpu-kit.json
  --seconds N     The deadline. Default: 460
  --only PATTERN  Run only such parts, as in 'model/resnet*', 'scaling/*' or 'test/*Attention'
  --tiny          Shrink the models, for a software driver

The status is 0 if all passed, 1 if a part failed, 2 for bad usage, and 3 if time ran out first.
END
}

refuse() {
  printf 'error: %s\n' "$1" >&2
  exit 2
}

output=gpu-kit.json seconds=460 patterns='' is_tiny=false model_flags=''
while [ $# -gt 0 ]; do
  case $1 in
    --output | --seconds | --only) [ -n "${2:-}" ] || refuse "$1 needs a value" ;;
  esac
  case $1 in
    --output) output=$2 && shift ;;
    --seconds) seconds=$2 && shift ;;
    --only) patterns="$patterns $2" && shift ;;
    --tiny) is_tiny=true model_flags='--tiny --calls 3' ;;
    -h | --help) usage && exit ;;
    *) refuse "unknown argument '$1'; try --help" ;;
  esac
  shift
done
case $seconds in 0* | *[!0-9]*) refuse "--seconds takes a positive whole number" ;; esac
true >>"$output" || refuse "cannot write $output"

export LC_ALL=C PATH="${PATH:-/usr/bin:/bin}"
kit=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) || exit 2
case $kit in *[:\;]*) refuse "libraries cannot be loaded from a path with ':' or ';'" ;; esac
start=$(date +%s)
work=$(mktemp -d) || exit 2
child='' gpu=null has_failed=false has_ended=false ran_out=false
trap 'rm -rf "$work"' EXIT
trap '[ -z "$child" ] || kill "$child"; exit 130' HUP INT TERM

elapsed() { echo $(($(date +%s) - start)); }

# Gives its input as a JSON string. Only printable ASCII and line breaks stay.
quoted() {
  printf '"%s"' "$(tr -cd '\n -~' | sed -e 's/["\\]/\\&/g' -e '$!s/$/\\n/' | tr -d '\n')"
}

gpu_says() { case $gpu in *"\"$1\":true"*) echo true ;; *) echo false ;; esac; }

verdict() {
  if $has_failed; then
    echo failed
  elif $ran_out || ! $has_ended; then
    echo incomplete
  else
    echo passed
  fi
}

# It is written again after each part, in case the machine goes down.
write_report() {
  cat >"$output" <<END
{"verdict": "$(verdict)", "software_driver": $(gpu_says is_software), "tiny_models": $is_tiny,
"gpu": $gpu,
$host,
"seconds": $(elapsed), "parts": [
$(sed '$!s/$/,/' "$work/parts")
]}
END
}

# record NAME STATUS REASON: adds a part, with the lines of $work/results and $work/log.
record() {
  printf '%-8s %s%s\n' "$2" "$1" "${3:+: $3}"
  log=''
  [ "$2" != failed ] || has_failed=true log=$(head -c 4000 "$work/log")
  printf '{"name": "%s", "status": "%s", "reason": "%s", "log": %s, "results": [%s]}\n' \
    "$1" "$2" "$3" "$(printf %s "$log" | quoted)" "$(paste -s -d , "$work/results")" >>"$work/parts"
  write_report
}

# Whether --only chooses a part. If so, that part begins.
begins() {
  : >"$work/results"
  : >"$work/log"
  [ -n "$patterns" ] && [ "$1" != gpu ] || return 0
  for pattern in $patterns; do
    # shellcheck disable=SC2254
    case $1 in $pattern) return 0 ;; esac
  done
  return 1
}

# limited SECONDS COMMAND...: with KILL, `timeout` does not wait for a process stuck in a driver.
limited() {
  timeout -s KILL "$@" </dev/null &
  child=$!
  wait "$child" 2>/dev/null
  set -- $?
  child=''
  return "$1"
}

# part NAME MOST UNTIL COMMAND...: it may take MOST percent of the time, and ends by UNTIL percent.
part() {
  name=$1 allowance=$(((seconds * $2 + 99) / 100)) began=$(elapsed)
  limit=$((seconds * $3 / 100 - began))
  shift 3
  begins "$name" || return 0
  [ "$limit" -le "$allowance" ] || limit=$allowance
  if [ "$limit" -le 0 ]; then
    ran_out=true
    record "$name" skipped "no time was left"
    return
  fi
  limited "$limit" "$@" >"$work/log" 2>&1
  status=$?
  case $status:$name in 0:test/*) ;; *) head -n 80 "$work/log" | tr -cd '\n -~' ;; esac
  if grep -q '"is_right":false' "$work/results"; then
    record "$name" failed "a result is wrong"
  elif [ $status -eq 0 ] && grep -q '^\[  SKIPPED \]' "$work/log"; then
    record "$name" skipped "the test does not apply to this device"
  elif [ $status -eq 0 ]; then
    record "$name" passed ''
  elif [ $status -le 128 ]; then
    record "$name" failed "status $status"
  elif [ $status -ne 137 ] || [ $(($(elapsed) - began)) -lt "$limit" ]; then
    record "$name" failed "signal $((status - 128))"
  elif [ "$limit" -eq "$allowance" ]; then
    record "$name" failed "it did not end in $limit s"
  else
    ran_out=true
    record "$name" skipped "time ran out after $limit s"
  fi
}

skip() { ! begins "$1" || record "$1" skipped "$2"; }

# The driver is loaded into our process, and must get the machine's own C++ runtime and loader. So
# a library in fallback/ is used only where the machine lacks it, or has too old a one.
choose_libraries() {
  mkdir "$work/lib"
  export LD_LIBRARY_PATH="$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  # NVIDIA's driver is mounted here in containers, where no loader looks.
  nvidia=/usr/local/nvidia
  manifest=$nvidia/share/vulkan/icd.d/nvidia_icd.json
  if [ -f $manifest ] && [ -z "${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-}" ]; then
    export VK_DRIVER_FILES=$manifest VK_ICD_FILENAMES=$manifest
    LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$nvidia/lib64
    vendor=$nvidia/share/glvnd/egl_vendor.d/10_nvidia.json
    [ ! -f $vendor ] || export __EGL_VENDOR_LIBRARY_FILENAMES=$vendor
  fi
  for file in $(ls "$kit/fallback"); do
    if limited 5 env LD_PRELOAD="$file" LD_TRACE_LOADED_OBJECTS=1 "$benchmark" --list 2>&1 |
      grep -q -e "$file.*cannot be preloaded" -e "$file.*not found"; then
      ln -s "$kit/fallback/$file" "$work/lib"
    fi
  done
  LD_LIBRARY_PATH=$work/lib:$LD_LIBRARY_PATH
}

set -f
benchmark=$kit/gpu_benchmark
: >"$work/parts"
choose_libraries
cores=$(env -u OMP_NUM_THREADS nproc)
host="\"processor\": $(sed -n -E 's/^(model name|CPU part)[^:]*: //p' /proc/cpuinfo | head -n 1 | quoted),
\"logical_cores\": $cores, \"system\": $(uname -srm | quoted),
\"c_library\": $(getconf GNU_LIBC_VERSION 2>/dev/null | quoted),
\"fallback_libraries\": $(ls "$work/lib" | paste -s -d ' ' - | quoted),
\"commit\": $(quoted <"$kit/commit"), \"date\": \"$(date -u +%Y-%m-%dT%H:%M:%SZ)\""

part gpu 10 100 "$benchmark" --gpu --json "$work/results"
[ ! -s "$work/results" ] || gpu=$(cat "$work/results")

for model in $(cat "$kit/models"); do
  if [ "$gpu" = null ]; then
    skip "model/$model" "no GPU was found"
  else
    # shellcheck disable=SC2086
    part "model/$model" 20 55 "$benchmark" "$model" $model_flags --json "$work/results"
  fi
done

for model in resnet50 minilm decoder_int4; do
  if [ "$cores" -eq 1 ]; then
    skip "scaling/$model" "there is one core"
  else
    # shellcheck disable=SC2086
    part "scaling/$model" 15 70 "$benchmark" "$model" $model_flags --scaling --seconds 0.3 \
      --json "$work/results"
  fi
done

# They come last, since they can use whatever time is left.
export TAPER_TEST_WITHOUT_VALIDATION=1
for test in $(cat "$kit/tests"); do
  case $gpu:$(gpu_says uses_matrices):$test in
    null:*) skip "test/$test" "no GPU was found" ;;
    *:false:CooperativeMatrices.*) skip "test/$test" "there are no cooperative matrices" ;;
    *) part "test/$test" 15 100 "$kit/gpu_tests" --gtest_filter="$test" --gtest_brief=1 ;;
  esac
done

[ "$(wc -l <"$work/parts")" -gt 1 ] || refuse "no part matches$patterns"
has_ended=true
write_report || exit 1
if $(gpu_says is_software); then
  echo "SOFTWARE DRIVER: it ran on the processor, so none of these times is a GPU's."
fi
printf '%s after %s s. The figures are in %s.\n' "$(verdict)" "$(elapsed)" "$output"
case $(verdict) in failed) exit 1 ;; incomplete) exit 3 ;; esac

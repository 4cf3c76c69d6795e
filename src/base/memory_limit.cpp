#include "base/memory_limit.h"

#include <atomic>

#include "base/check.h"
#include "base/fork.h"
#include "base/os/limits.h"
#include "taper/runtime.h"

namespace taper {
namespace {

std::atomic<int64_t> bytes_in_use = 0;
std::atomic<int64_t> chosen_limit = 0;

[[noreturn]] void refuse(double bytes, int64_t in_use) {
  constexpr double kMebibyte = 1 << 20;
  throw Error(
      ErrorKind::Unsupported,
      fmt::format("the model needs {:.0f} MiB of memory beside the {:.0f} MiB in use, and the "
                  "limit is {:.0f} MiB",
                  bytes / kMebibyte, static_cast<double>(in_use) / kMebibyte,
                  static_cast<double>(memory_limit()) / kMebibyte),
      "", "use smaller inputs, or raise it with --memory-limit or set_memory_limit");
}

}  // namespace

int64_t memory_limit() {
  const int64_t chosen = chosen_limit;
  return chosen > 0 ? chosen : made_once([] { return os::usable_memory_bytes(); });
}

void set_memory_limit(int64_t bytes) {
  if (bytes < 0) fail(ErrorKind::InvalidArgument, "the memory limit {} is negative", bytes);
  chosen_limit = bytes;
}

void claim_memory(int64_t bytes) {
  int64_t in_use = bytes_in_use;
  do {
    if (bytes > memory_limit() - in_use) refuse(static_cast<double>(bytes), in_use);
  } while (!bytes_in_use.compare_exchange_weak(in_use, in_use + bytes));
}

void return_memory(int64_t bytes) noexcept { bytes_in_use -= bytes; }

std::shared_ptr<const void> hold_claim(int64_t bytes) {
  claim_memory(bytes);
  return {nullptr, [bytes](const void*) { return_memory(bytes); }};
}

void require_memory(double count, int64_t item_bytes) {
  const double bytes = count * static_cast<double>(item_bytes);
  const int64_t in_use = bytes_in_use;
  if (bytes > static_cast<double>(memory_limit() - in_use)) refuse(bytes, in_use);
}

}  // namespace taper

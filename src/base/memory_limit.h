// Keeps the memory of tensors within `memory_limit()`, so that a file cannot exhaust the machine.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace taper {

/// Counts the bytes as in use. Throws if they would pass the limit.
void claim_memory(int64_t bytes);
void return_memory(int64_t bytes) noexcept;
/// Claims the bytes for as long as the result lives.
std::shared_ptr<const void> hold_claim(int64_t bytes);

/// Throws unless there is room for so many items. For memory that is soon freed again.
void require_memory(double count, int64_t item_bytes);

/// Zeros, of a number that a model decides.
template <typename T>
std::vector<T> limited_vector(int64_t count) {
  require_memory(static_cast<double>(count), sizeof(T));
  return std::vector<T>(count);
}

}  // namespace taper

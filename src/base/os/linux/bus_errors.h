// SIGBUS, which Linux sends to a thread that reads a mapping beyond the end of its file.
#pragma once

#include <cstddef>
#include <span>

#include "base/address_ranges.h"

namespace taper::os {

/// While it lives, a SIGBUS in the mapping replaces the whole mapping with zeros, and the thread
/// goes on. Any other SIGBUS goes to the handler that was there before.
class BusErrorGuard {
 public:
  explicit BusErrorGuard(std::span<std::byte> mapping);
  BusErrorGuard(const BusErrorGuard&) = delete;
  BusErrorGuard& operator=(const BusErrorGuard&) = delete;
  ~BusErrorGuard() { AddressRanges::remove(entry_); }

 private:
  AddressRanges::Entry* entry_;
};

/// Installs the handler again if another has taken its place, as in each of PyTorch's DataLoader
/// workers.
void ensure_bus_error_handler();

/// A fault on a thread that blocks SIGBUS kills the process, whatever the handler. Servers often
/// block every signal before they start their threads.
void unblock_bus_errors();

}  // namespace taper::os

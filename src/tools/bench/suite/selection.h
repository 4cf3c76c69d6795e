// Choosing among a suite's entries.
#pragma once

#include <optional>
#include <string>

#include "tools/bench/suite/suite.h"

namespace taper::bench {

/// An entry must pass each filter that is set.
struct Filters {
  // Names or tags, of which any will do.
  Words models;
  Words compiles;
  Words runs;
  Words devices;
  std::string pattern;            ///< A whole name, or a regular expression to search names for.
  std::optional<std::string> id;  ///< Or its start.
};

/// Throws if a filter names nothing that is there, or if no entry is left.
std::vector<Entry> filtered(std::vector<Entry> entries, const Filters& filters);

struct Shard {
  int64_t index = 0;
  int64_t count = 1;
};

/// Entry i of a device is in shard i mod n, as in IREE's configs.
std::vector<Entry> in_shard(const std::vector<Entry>& entries, Shard shard);

}  // namespace taper::bench

#pragma once

#include <map>
#include <string>

#include "base/memory.h"
#include "listing/listing.h"

namespace taper::listing {

/// Finds what a file's bytes are spent on.
class Ledger {
 public:
  explicit Ledger(Bytes file) : file_(std::move(file)) {}

  /// Bytes count once, for the first claim that starts at them. Those of other files do not count.
  /// Without a `name`, the group has no parts.
  void claim(const Bytes& bytes, std::string group, std::string name = {});

  /// The largest parts come first. `rest` names what nothing has claimed.
  Share total(std::string name, std::string rest) const;

 private:
  struct Claim {
    int64_t bytes;
    std::string group;
    std::string name;
  };

  Bytes file_;
  std::map<int64_t, Claim> claims_;  ///< By offset.
};

}  // namespace taper::listing

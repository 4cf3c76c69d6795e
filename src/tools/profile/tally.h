#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "engines/event.h"

namespace taper::profile {

/// The events of one group of fused nodes.
struct Tally {
  std::vector<const KernelInfo*> kernels;
  Clock::duration time{};
  int64_t runs = 0;  ///< Of the group, however many kernels it takes.

  const Work& work() const { return *kernels[0]->work; }
  /// Joined by " + ".
  std::string kernel_names() const;
};

/// Sorts events into tallies, which are in order of first appearance and refer to the events'
/// kernels.
class TallyBook {
 public:
  void add(const Event& event);
  const std::vector<Tally>& tallies() const { return tallies_; }

 private:
  std::unordered_map<const Work*, size_t> positions_;
  std::vector<Tally> tallies_;
};

}  // namespace taper::profile

// The events of calls, summed by layer. A profile's rows and a dump's events are both these sums.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engines/event.h"
#include "listing/listing.h"

namespace taper::profile {

uint64_t nanoseconds_in(Clock::duration time);
/// A GPU's clock may give the events more time than the host's gave their call.
Clock::duration duration_of(const TimedCall& call);

/// The site of the heaviest origin that has one. Its instruction is -1 if none has.
listing::Site site_of(const Origins& origins);

/// The events of one layer: a call in the program, with all that was fused into it. That may take
/// several kernels, and others at other sizes.
struct Tally {
  /// Work that belongs to no call, such as a GPU's uploads, has a name in place of a debug handle.
  listing::Site site;
  Origins origins = {};
  const Work* heaviest = nullptr;
  std::vector<const KernelInfo*> kernels = {};
  Clock::duration time{};
  double flops = 0;
  int64_t bytes = 0;

  /// Joined by " + ".
  std::string kernel_names() const;
  /// Its heaviest operator, or else its kernels.
  std::string type() const;
};

/// Sorts events into tallies, which are in order of first appearance and refer to the events'
/// kernels.
class TallyBook {
 public:
  void add(const TimedCall& call);
  const std::vector<Tally>& tallies() const { return tallies_; }

 private:
  size_t position_of(const KernelInfo& kernel);

  std::map<listing::Site, size_t> positions_;
  std::vector<Tally> tallies_;
};

}  // namespace taper::profile

// The events of an ETDump, gathered by call and by instruction.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/etdump.h"
#include "listing/listing.h"

namespace taper::inspect {

/// One execution of one instruction, or work that belongs to none.
struct Step {
  /// The event that spans it, with the note of its kernel's.
  etdump::Event whole;
  std::string kernel = {};  ///< Such as "add.out". Empty if the dump does not name it.
  std::vector<etdump::Event> inner = {};  ///< Those inside a delegate.

  listing::Node::Kind kind() const;
};

struct RecordedCall {
  etdump::Event whole;
  std::vector<Step> steps;
  enum Purpose : uint8_t {
    Run,
    Check,
    /// It was never made, and only carries what a check found.
    Findings,
  } purpose = Run;
};

/// Whether two calls differ only in their times, as most calls of a method do.
bool are_alike(const RecordedCall& a, const RecordedCall& b);

/// Throws unless the file is an ETDump with at least one call.
std::vector<RecordedCall> read_calls(const std::filesystem::path& path);

/// The site of an event inside a delegate.
listing::Site site_of(const etdump::Event& event);
/// The site of the node that is added for a step which the graph lacks. Steps that name no kernel,
/// such as jumps, share one.
listing::Site spare_site_of(const Step& step);

/// What an event that is no instruction's kernel ran, such as "Convolution (NHWC, F32) IGEMM".
std::string operator_of(const etdump::Event& event);

}  // namespace taper::inspect

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engines/vulkan/plan.h"
#include "plan/placement.h"

namespace taper::vulkan {

/// An operand without a buffer, whose value is its address.
struct Counter {
  Layout layout;
  int64_t limit = 0;
};

/// A dispatch as a step describes it. The first `outer_rank` axes of every operand are the outer
/// loops. Their sizes are the output's, and an operand of size 1 repeats.
struct Launch {
  std::string name;
  Kernel kernel;
  int64_t outer_rank = 0;
  Place output;
  std::vector<Place> inputs = {};
  std::vector<Counter> counters = {};
  /// Without the loops and operands. If `groups` is 0, each point of the loops gets a thread.
  Parameters parameters = {};
  /// As for a `Dispatch`.
  std::optional<std::string> failure = {};

  /// The number of points in the outer loops.
  int64_t count() const { return product(std::span(output.shape()).first(outer_rank)); }
  /// Picks the shader's build with int64 if that is the dtype.
  void use(DType dtype);
};

/// Merges the outer loops where it can, and writes out the operands' strides.
Dispatch to_dispatch(Launch launch, std::span<const Buffer> buffers);

/// The size must be below 2^31. One of 0, which a kernel does not use, counts as 1.
Divisor divisor_of(int64_t size);

/// Whether four floats at a time can be read along the last axis, wherever the others stand.
bool is_in_quads(const Layout& layout);

/// The layout with further axes, which have size 1, before `axis`.
Layout with_unit_axes(Layout layout, int64_t axis, int64_t count);

}  // namespace taper::vulkan

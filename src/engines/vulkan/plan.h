// A graph as dispatches on buffers. Nothing here depends on the Vulkan API.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engines/event.h"
#include "engines/vulkan/kernel.h"
#include "engines/vulkan/shaders/interface.h"
#include "engines/vulkan/traits.h"
#include "plan/constant_key.h"

namespace taper::vulkan {

struct Buffer {
  /// The first three lie in arenas, which all plans of an engine share. What undoing needs is
  /// `Saved`, in memory of the plan's own, since other plans may run before that.
  enum Kind : uint8_t { Scratch, Upload, Download, Saved, Carried, Constant } kind;
  int64_t bytes = 0;
  /// An offset in its arena, or the number of a carried tensor or a constant.
  int64_t position = 0;
  size_t arena = 0;
};

/// Arenas are numbered as the kinds are. Any further ones hold the scratch that the first cannot.
inline constexpr size_t kFewestArenas = 3;

struct Constant {
  /// If the key's text is empty, no other plan can use the constant.
  ConstantKey key;
  int64_t bytes = 0;
  /// Gives the stored bytes. It needs the graph that was planned.
  std::function<Tensor()> produce;
};

inline constexpr std::string_view kEngineName = "vulkan";

struct Dispatch {
  std::shared_ptr<const KernelInfo> info;
  Kernel kernel;
  Parameters parameters;
  /// The output, and then the inputs.
  std::vector<size_t> buffers;
  /// Present if the dispatch can fail. It holds a check's message.
  std::optional<std::string> failure;
  /// The dispatch's place in the program. Of several failures, the earliest is the cause.
  int64_t sequence = 0;
  /// Dispatches of one level do not depend on each other, and a barrier follows each level.
  int64_t level = 0;
};

/// A dispatch, or one of several equal parts of its workgroups.
struct Slice {
  size_t dispatch;
  int64_t part = 0;
  int64_t parts = 1;
};

/// What the device runs in one go.
struct Submission {
  std::vector<Slice> slices;
  /// Whether a run can stop before it, and still leave the carried tensors as they were.
  bool can_cancel;
};

/// A tensor that crosses between the host and a buffer.
struct Transfer {
  int64_t index;  ///< Of the input or output.
  DType dtype;
  int64_t count;
  size_t buffer;
};

/// An output that the host can copy by itself.
struct Handover {
  int64_t output;
  std::variant<int64_t, Tensor> source;  ///< An input, or a contiguous constant.
  int64_t bytes;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Constant> constants;
  std::vector<Dispatch> dispatches;
  std::vector<Submission> submissions;
  /// What restores the carried tensors after a failure.
  std::vector<Dispatch> undo;
  std::vector<Transfer> inputs;
  std::vector<Transfer> outputs;
  std::vector<Transfer> carried;
  std::vector<Handover> handovers;
  /// The download arena starts with a fault for each sequence number, one every `alignment` bytes.
  Dims arena_bytes = Dims(kFewestArenas);
  int64_t saved_bytes = 0;
};

/// Orders the dispatches for the fewest barriers, cuts them into submissions, places the buffers in
/// their arenas, and drops the transfers and constants that no dispatch needs.
void arrange(Plan& plan, const Traits& traits);

}  // namespace taper::vulkan

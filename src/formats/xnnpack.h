// The payload of ExecuTorch's XNNPACK delegate as it is stored, with no meaning given to its nodes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "graph/primitives.h"

namespace taper::fb::xnn {
enum class Kind : uint8_t;  // In xnnpack_generated.h.
}

namespace taper::xnn {

inline constexpr std::string_view kBackend = "XnnpackBackend";

using Kind = fb::xnn::Kind;
using ValueId = int64_t;

// The flags of nodes.
inline constexpr uint32_t kTransposesWeights = 0x01;
inline constexpr uint32_t kAlignsCorners = 0x08;
inline constexpr uint32_t kKeepsAxes = 0x40;

/// Its axes are those of its memory, so an image's are N, H, W and C. Unless it is a constant, its
/// sizes follow from the inputs of each call, whatever the file says.
struct TensorValue {
  DType dtype;
  std::optional<Tensor> constant = {};
};

struct Node {
  Kind kind;
  /// A bias that is absent is left out.
  std::vector<ValueId> inputs = {};
  std::vector<ValueId> outputs = {};
  uint32_t flags = 0;
  int64_t debug_handle = 0;
  /// What its result is clamped to, if anything.
  std::optional<prim::Clamp> limits = {};

  /// Down and across. A transposed convolution's extra outputs are taken from `pad_after`.
  std::vector<prim::Window> windows = {};
  int64_t groups = 1;
  int64_t axis = 0;
  /// An order; a shape, where 0 is inferred; a new height and width; where a slice starts; or what
  /// a pad puts before.
  Dims first = {};
  /// A slice's sizes, where 0 is the rest; or what a pad puts after.
  Dims second = {};
  /// A slope, ELU's alpha, or a pad's value.
  double number = 0;
};

struct Payload {
  std::map<ValueId, TensorValue> values;
  std::vector<Node> nodes;
  /// By their positions among the arguments of the instruction that calls the delegate.
  std::map<int64_t, ValueId> inputs;
  std::map<int64_t, ValueId> outputs;
};

/// Checks the structure, and that every value which is named exists. Refuses quantised values.
Payload read(const Bytes& bytes, const std::function<Bytes(const std::string&)>& named_data);

/// Such as "xnnpack.Conv2d".
std::string name_of(Kind kind);

}  // namespace taper::xnn

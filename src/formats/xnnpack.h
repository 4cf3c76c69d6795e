// The payload of ExecuTorch's XNNPACK delegate as it is stored, with no meaning given to its nodes.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "graph/quant_params.h"

namespace taper::fb::xnn {
enum class Kind : uint8_t;  // In xnnpack_generated.h.
}

namespace taper::xnn {

inline constexpr std::string_view kBackend = "XnnpackBackend";

using Kind = fb::xnn::Kind;
using ValueId = int64_t;

inline constexpr std::array kMagic = {'X', 'H', '0', '0'};
inline constexpr uint32_t kNoValue = UINT32_MAX;

// The flags of values.
inline constexpr uint32_t kIsInput = 1;
inline constexpr uint32_t kIsOutput = 2;

// The flags of nodes.
inline constexpr uint32_t kTransposesWeights = 0x01;
inline constexpr uint32_t kAlignsCorners = 0x08;
inline constexpr uint32_t kKeepsAxes = 0x40;

inline constexpr int64_t kMaxAxes = 6;

/// With XNNPACK's own numbers.
enum class Type : uint8_t {
  Float32 = 1,
  Float16 = 2,
  // These three have one scale and zero point.
  Int8 = 3,
  UInt8 = 4,
  Int32 = 5,
  // These three have a float32 scale for each channel.
  ChannelInt8 = 6,
  ChannelInt32 = 7,
  ChannelInt4 = 8,
  /// Quantized anew in each call.
  DynamicInt8 = 9,
  /// A matrix with a bfloat16 scale for each group of a row.
  GroupInt4 = 10,
  BFloat16 = 14,
};

/// Two elements to a byte, each plus 8 and the first in the low half. A row starts a new byte.
inline constexpr prim::Unpack kNibbles{4, false};

/// Reading fills in the bytes. Writing takes the key of named data, and its size.
struct Data {
  Bytes bytes = {};
  std::string key = {};
  int64_t size = 0;
};

/// A tensor's axes are those of its memory, so an image's are N, H, W and C. Unless it is a
/// constant, its sizes follow from the inputs of each call, whatever the file says.
struct TensorValue {
  Type type;
  Dims sizes = {};
  std::optional<Data> constant = {};

  QuantParams quant_params = {1, 0};
  Data scales = {};
  int64_t channel_axis = 0;
  int64_t group = 0;
  /// If not 0, it is quantized dynamically, and so many last axes share a scale.
  int64_t dynamic_axes = 0;
};

struct Node {
  Kind kind;
  /// A bias that is absent is left out.
  std::vector<ValueId> inputs = {};
  std::vector<ValueId> outputs = {};
  uint32_t flags = 0;
  /// ExecuTorch gives one to all that was decomposed from one call, and 65535 to what it inserts.
  /// Reading replaces any that several nodes share, so that a time or an error is one node's.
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

/// Checks the structure, and that every value which is named exists.
Payload read(const Bytes& bytes, const std::function<Bytes(const std::string&)>& named_data);

/// Every constant must have a key.
std::string serialize(const Payload& payload);

/// Such as "xnnpack.Conv2d".
std::string name_of(Kind kind);

}  // namespace taper::xnn

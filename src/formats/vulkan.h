// The payload of ExecuTorch's Vulkan delegate as it is stored, with no meaning given to its
// operators.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/memory.h"
#include "taper/tensor.h"

namespace taper::vk {

inline constexpr std::string_view kBackend = "VulkanBackend";
/// The operator that makes a tensor on the GPU from a constant.
inline constexpr std::string_view kPrepack = "et_vk.prepack.default";

/// An index into `Payload::values`.
using ValueId = int64_t;

enum class Storage : uint8_t { Buffer, Texture3D, Texture2D, Default = 255 };

/// The axis along which elements are adjacent. Quantized tensors use further codes.
enum class Packing : uint8_t { Width, Height, Channels, Default = 255 };

/// Whether a payload can name this type.
bool has_code(DType dtype);

struct TensorValue {
  DType dtype = DType::Float32;          ///< On the GPU.
  DType staging_dtype = DType::Float32;  ///< On the host: that of a constant's bytes.
  Dims sizes = {};                       ///< Upper bounds, if they vary.
  int64_t constant = -1;                 ///< If not -1, an index into `Payload::constants`.
  int64_t memory_object = -1;            ///< If not -1, tensors with the same one share memory.
  Storage storage = Storage::Default;
  Packing packing = Packing::Default;
};

/// An integer that is an input, or that a call computes.
struct SymInt {
  int64_t initial_value = 0;
};

/// Tensors, several results, or integers of which some are symbolic. It holds no other such list.
struct ValueList {
  std::vector<ValueId> items;
};

using Value = std::variant<std::monostate, int64_t, bool, double, std::string, TensorValue, SymInt,
                           Dims, std::vector<double>, std::vector<bool>, ValueList>;

struct Call {
  std::string op;  ///< A functional operator, such as "aten.add.Tensor".
  /// The arguments of the operator's schema, with defaults written out, and then one for the
  /// result.
  std::vector<ValueId> arguments;
  int64_t debug_handle = 0;
};

/// The contiguous elements of a constant.
struct Constant {
  std::string key;  ///< Of the named data that holds them. If it is empty, `bytes` does.
  int64_t size = 0;
  Bytes bytes = {};
};

struct Payload {
  std::vector<Value> values;
  std::vector<Call> calls;
  /// The arguments of the instruction that calls the delegate are these two, in order.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Constant> constants;
};

/// Checks the structure, and that every index and offset is in range.
Payload read(const Bytes& bytes);

std::string serialize(const Payload& payload);

}  // namespace taper::vk

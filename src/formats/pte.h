// An ExecuTorch program as it is stored, with no meaning given to its operators.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/atomic_file.h"
#include "base/memory.h"
#include "taper/tensor.h"

namespace taper::pte {

/// An index into `Plan::values`.
using ValueId = int64_t;

/// The code that a program stores for a dtype, in tensors and in dtype arguments.
int8_t dtype_code(DType dtype);
/// The inverse. Throws for a type that taper lacks.
DType exact_dtype(int64_t code);
/// For a complex type, that of its parts.
DType real_dtype(int64_t code);
/// The dtype in which a graph holds it.
DType dtype_from_code(int64_t code);
bool is_complex_code(int64_t code);

/// Makes its result another shape of the same memory.
inline constexpr std::string_view kViewOperator = "executorch_prim::et_view.default";
/// Gives its out a shape, and leaves its bytes. So an input or output can share those with its
/// encoding, though their sizes vary.
inline constexpr std::string_view kResizeOperator = "aten::empty.out";
/// Writes one row of a result of `map` or `scan`.
inline constexpr std::string_view kCopyRowOperator = "executorch_prim::et_copy_index.tensor";

struct Allocation {
  int64_t arena = 0;  ///< Counts from 1.
  int64_t offset = 0;

  auto operator<=>(const Allocation&) const = default;
};

/// Where a program of several methods keeps the buffers that they share.
inline constexpr int64_t kSharedArena = 2;

struct TensorValue {
  int8_t dtype_code = 0;
  Dims sizes = {};  ///< Upper bounds, if it is dynamic.
  Dims dim_order = {};
  bool is_dynamic = false;
  std::optional<Allocation> allocation = {};
  /// If not 0, an index into the program's initial values if it has an allocation, else into its
  /// constants.
  int64_t data = 0;
  std::string name = {};
  bool is_external = false;  ///< Its data is in a `.ptd` file, under its name.
};

/// The tensor that starts at these bytes. It has the dtype in which a graph holds it.
Tensor view_data(const TensorValue& tensor, const Bytes& bytes);

/// Refers to integer values, so that sizes computed at run time can reach kernels.
struct IntList {
  std::vector<ValueId> items;
};

struct TensorList {
  std::vector<ValueId> items;  ///< -1 stands for None.
  bool is_optional = false;
};

using Value = std::variant<std::monostate, int64_t, bool, double, std::string, TensorValue, IntList,
                           std::vector<double>, std::vector<bool>, TensorList>;

struct Instruction {
  enum Kind : uint8_t { Kernel, Delegate, Move, JumpIfFalse, Free } kind;
  /// The operator, the delegate, or the instruction to jump to.
  int64_t target = 0;
  /// A kernel's are those of its out variant, then one for its return value. A delegate's are its
  /// inputs, then its outputs. A move's are source and destination.
  std::vector<ValueId> arguments;
};

/// An option that a delegate was compiled with. Its backend alone knows what the bytes mean.
struct CompileSpec {
  std::string key;
  std::string value;
};

/// A part of a method that a backend runs. Several instructions may call it.
struct Delegate {
  std::string backend;  ///< Such as "VulkanBackend".
  int64_t payload = 0;  ///< An index into the program's payloads.
  std::vector<CompileSpec> specs = {};
};

/// One method.
struct Plan {
  std::string name;
  std::string input_tree;
  std::string output_tree;
  std::vector<Value> values;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Instruction> instructions;
  std::vector<std::string> operators;  ///< Such as "aten::add.out".
  std::vector<Delegate> delegates;
  Dims arena_bytes;  ///< Entry 0 is a placeholder.
};

/// Among constants and initial values, entry 0 is a placeholder.
template <typename Data>
struct BasicProgram {
  std::vector<Plan> plans;
  std::vector<Data> constants = {Data()};
  std::vector<Data> initial_values = {Data()};
  std::vector<Data> payloads;
  std::map<std::string, Data> named_data;
};

/// Each entry of data runs from its first byte to the end of its segment.
using Program = BasicProgram<Bytes>;

/// Checks the structure, and that indices of values, operators and delegates are in range.
Program read(const Bytes& file);
/// Verifies the checksums of all but the weights, for a tool that reads none.
void verify_structure(const Bytes& file, const Program& program);

/// Bytes that are produced only while the file is written.
struct PendingData {
  int64_t size = 0;
  std::function<void(AtomicFile&)> write;
};

using PendingProgram = BasicProgram<PendingData>;

/// Writes a program without moves. Each payload and entry of named data is a segment.
void write(const PendingProgram& program, AtomicFile& file);

/// The header that follows the FlatBuffer's identifier in a file with segments.
struct ExtendedHeader {
  static constexpr uint32_t kMagic = 0x30306865;  // "eh00"

  uint32_t magic = kMagic;
  uint32_t length = sizeof(ExtendedHeader);
  uint64_t program_bytes = 0;
  uint64_t segment_base = 0;
  uint64_t segment_bytes = 0;  ///< Absent before ExecuTorch 1.0.
};

}  // namespace taper::pte

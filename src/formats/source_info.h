// The names, size ranges and source lines that taper keeps in a .pte, beside what ExecuTorch
// defines.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "graph/model.h"
#include "graph/outline.h"

namespace taper {

inline constexpr std::string_view kSourceInfoKey = "taper.source_info";
/// The key of a stored file is this and its name.
inline constexpr std::string_view kStoredFilePrefix = "taper.file/";

/// What a program does not say of a call of a custom operator.
struct CustomCallSource {
  std::string overload;  ///< Of the functional operator, whose out variant the program calls.
  /// For each result, the `IntList` value that holds its shape at the call.
  Dims result_shapes;
};

/// What makes a `clone` a `Composite`.
struct CompositeSource {
  prim::Composite marker;
  Dims operands;  ///< The program's values, after the definition.
};

/// What people know a tensor by, of which a program keeps neither.
struct ValueSource {
  std::string name;   ///< A weight's.
  std::string shape;  ///< Such as "[n, 6]". Empty if it is fixed.
};

/// By the values' numbers in their method or payload.
using ValueSources = std::map<int64_t, ValueSource>;

struct MethodSource {
  static constexpr int64_t kOutsideDelegates = -1;

  std::vector<std::string> input_names;
  // As in `Interface`.
  std::vector<std::string> output_names;
  Dims mutated_parameters;
  std::map<int64_t, std::string> text_inputs;
  std::optional<Quantization> quantization;
  /// How many leading instructions only fill states with zeros, in the first call.
  int64_t prologue_length = 0;
  /// For each instruction, or empty.
  std::vector<Origins> origins;
  /// For the calls inside delegates, by instruction and debug handle. Empty if `origins` is.
  std::map<std::pair<int64_t, int64_t>, Origins> delegated_origins;
  /// By the instruction whose payload has the values, or `kOutsideDelegates`. Empty if `origins`
  /// is.
  std::map<int64_t, ValueSources> values;
  /// By the index of the parameter, and its axis.
  std::map<std::pair<int64_t, int64_t>, LinearSize> input_sizes;
  // By instruction.
  std::map<int64_t, Size> unbacked_symbols;
  std::map<int64_t, std::string> check_messages;
  std::map<int64_t, CustomCallSource> custom_calls;
  std::map<int64_t, CompositeSource> composites;
  /// Of opaque payloads. Their values' origins are stored as `delegated_origins`.
  std::map<int64_t, Outline> outlines;
};

/// By method name.
using SourceInfo = std::map<std::string, MethodSource>;

std::string serialize(const SourceInfo& info);
/// A later version than this build knows reads as empty, since the program runs without it.
SourceInfo read_source_info(const Bytes& bytes);

}  // namespace taper

// Pieces of torch.export's JSON schema that several parts of the reader meet.
#pragma once

#include <simdjson.h>

#include <functional>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "base/check.h"
#include "base/layout.h"
#include "graph/graph.h"

namespace taper::pt2 {

using Json = simdjson::dom::element;

/// Parsed JSON. It counts toward the memory limit, since a small archive can unfold into much.
class JsonDocument {
 public:
  explicit JsonDocument(std::string_view text);
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;

  /// An error if the text was not JSON.
  simdjson::simdjson_result<Json> root() const { return root_; }

 private:
  std::shared_ptr<const void> claim_;
  simdjson::dom::document document_;
  simdjson::simdjson_result<Json> root_;
};

/// A union is an object with one key.
struct Tagged {
  std::string_view tag;
  Json value;

  explicit Tagged(Json object);
};

inline std::string_view text_of(Json value) { return value.get_string().value(); }

/// Throws for complex32, which only a graph has, as pairs.
DType exact_dtype(int64_t code);
/// For a complex type, that of its parts.
DType real_dtype(int64_t code);
/// The dtype in which a graph holds it.
DType dtype_from_code(int64_t code);
bool is_complex_code(int64_t code);
/// PyTorch's name for a dtype that taper lacks, or "".
std::string_view unsupported_dtype(int64_t code);

/// A tensor as PyTorch recorded it, on the example inputs.
struct TensorMeta {
  DType dtype;  ///< For a complex type, that of its parts.
  bool is_complex;
  /// The layout counts a complex number as one element.
  Layout layout;

  /// `example` gives a value to each symbolic size. Without it they are refused.
  explicit TensorMeta(Json meta, const std::function<int64_t(Json expression)>& example = {});
};

/// The operator's name as Python spells it, such as "aten.add.Tensor".
std::string_view target_of(Json node);
/// The name of the operator that a higher-order operator such as `out_dtype` is given.
std::string_view wrapped_target_of(Json node);
inline Json argument_at(Json node, size_t position) { return node["inputs"].at(position)["arg"]; }
/// The innermost line outside PyTorch itself, and the innermost module.
Origins origins_of(Json node, int64_t instruction = -1);

/// Nodes are numbered depth first: each is followed by those of its bodies, in order. This counts
/// the node, and those in the bodies among its first `arguments`.
int64_t count_instructions(Json node, size_t arguments = SIZE_MAX);

using Members = std::unordered_map<std::string_view, Json>;
/// Looking a key up in the object itself takes linear time. Empty if it is absent.
Members members_of(simdjson::simdjson_result<Json> object);

/// The first item, which the file must have.
template <typename T>
T first_of(const std::vector<T>& items) {
  require(!items.empty(), "it lacks an argument or a result");
  return items[0];
}

}  // namespace taper::pt2

// Pieces of torch.export's JSON schema that several parts of the reader meet.
#pragma once

#include <simdjson.h>

#include <string_view>

#include "base/layout.h"
#include "graph/graph.h"

namespace taper::pt2 {

using Json = simdjson::dom::element;

/// A union is an object with one key.
struct Tagged {
  std::string_view tag;
  Json value;

  explicit Tagged(Json object);
};

inline std::string_view text_of(Json value) { return value.get_string().value(); }

DType dtype_from_code(int64_t code);

/// A tensor as PyTorch recorded it.
struct TensorMeta {
  DType dtype;
  Layout layout;

  /// Throws if a size is symbolic.
  explicit TensorMeta(Json meta);
  TensorType type() const { return {dtype, to_shape(layout.shape)}; }
};

/// The operator's name as Python spells it, such as "aten.add.Tensor".
std::string_view target_of(Json node);
/// The innermost line outside PyTorch itself, and the innermost module.
Origins origins_of(Json node);

}  // namespace taper::pt2

// A graph in the JSON that ExecuTorch serializes an edge program as (schema 5.6).
#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "aten/signature.h"
#include "graph/graph.h"

namespace taper::etrecord {

/// Objects keep their order, on which the Inspector's search for a delegate's events depends.
using Json = nlohmann::ordered_json;

// An argument is an object with one key, which says what kind it is.

Json none();
Json literal(bool flag);
Json literal(int64_t number);
Json literal(double number);
Json literal(const std::string& text);
Json list_of(const std::vector<Json>& items);
Json scalar_type(int64_t dtype_code);

/// Sizes are upper bounds.
struct TensorMeta {
  int64_t dtype_code;  ///< As in a `.pte`.
  Dims sizes;
};

struct EdgeCall {
  /// Nothing if the operator is not PyTorch's.
  std::optional<aten::Signature> called;
  std::vector<std::pair<std::string, Json>> arguments = {};  ///< With their names.
  std::vector<TensorMeta> results = {};
  Origins origins;
  std::string kernel;  ///< The operator as the program spells it.
};

class EdgeGraph {
 public:
  struct Added {
    int64_t debug_handle;
    std::vector<Json> results;
  };

  /// Stands for an input, a weight or a state.
  Json add_tensor_input(std::string name, const TensorMeta& meta);
  /// Stands for an integer that is computed at run time.
  Json add_number_input();
  /// The call must have a result.
  Added add_call(const EdgeCall& call);

  /// The exported program.
  Json finish(const std::vector<Json>& outputs) const;

 private:
  Json declare(const std::string& name, const TensorMeta& meta);

  Json inputs_ = Json::array();
  Json nodes_ = Json::array();
  std::map<std::string, Json> tensors_;
  std::map<std::string, Json> numbers_;
};

}  // namespace taper::etrecord

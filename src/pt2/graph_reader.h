#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "aten/operator.h"
#include "pt2/json.h"
#include "pt2/memory_model.h"

namespace taper::pt2 {

/// Finds each operator's rule once.
class Operators {
 public:
  /// Null if there is no rule.
  const aten::Operator* find(std::string_view target);
  /// Lists every operator of the graph and its subgraphs that has no rule, in one error.
  void require_all(Json graph);

 private:
  void collect_missing(Json graph, aten::MissingOperators& missing);

  std::map<std::string_view, std::optional<aten::Operator>> known_;
};

/// Builds the nodes of one exported graph, which has its own scope of names.
class GraphReader {
 public:
  GraphReader(Json graph, Builder& builder, MemoryModel& memory, Operators& operators);

  TensorMeta meta(std::string_view name) const;
  void bind(std::string_view name, Alias tensor) {
    tensors_.insert_or_assign(name, std::move(tensor));
  }
  const Alias& tensor(std::string_view name) const;
  aten::Argument argument(Json stored) const;

  /// The inputs must be bound.
  void read_nodes();

 private:
  void read_call(Json node, const aten::Operator& op);
  void inline_region(Json node);
  bool returns_view(const aten::Operator& op, const std::vector<aten::Argument>& arguments,
                    std::string_view self, std::string_view result) const;

  Json graph_;
  Builder& builder_;
  MemoryModel& memory_;
  Operators& operators_;
  std::unordered_map<std::string_view, Json> metas_;
  std::unordered_map<std::string_view, Alias> tensors_;
};

}  // namespace taper::pt2

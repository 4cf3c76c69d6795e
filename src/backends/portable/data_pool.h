#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "formats/pte.h"
#include "graph/graph.h"

namespace taper::portable {

/// The tensors that a program stores. None is computed or copied until the file is written, and
/// then only one at a time.
class DataPool {
 public:
  explicit DataPool(pte::PendingProgram& program) : program_(program) {}

  // Each returns the index that a `pte::TensorValue` refers to the data by.

  /// Stored once, however many methods add it.
  int64_t add_constant(const Tensor& tensor);
  int64_t add_computed(const std::shared_ptr<const Graph>& graph, NodeId id);
  int64_t add_initial_value(const Tensor& tensor);

 private:
  struct Hash {
    size_t operator()(const prim::Constant& constant) const { return constant.hash(); }
  };

  pte::PendingProgram& program_;
  std::unordered_map<prim::Constant, int64_t, Hash> known_;
};

}  // namespace taper::portable

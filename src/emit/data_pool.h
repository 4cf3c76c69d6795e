#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "formats/ptd.h"
#include "graph/model.h"

namespace taper::emit {

/// The tensors that a program stores. They are computed or copied one at a time, and not kept.
class DataPool {
 public:
  /// With `external`, weights go there, under keys that follow from their content, so that a
  /// program never runs on another's weights. Methods from `several_files` have weights in common
  /// that only their content shows.
  DataPool(pte::PendingProgram& program, ptd::PendingWeights* external, bool several_files)
      : program_(program),
        external_(external),
        compares_content_(external != nullptr || several_files) {}

  /// `shared` ones get one place for all methods.
  void add_states(const std::vector<State>& states, bool shared);

  /// Stored once, however many methods add it.
  pte::TensorValue add_constant(const Tensor& tensor);
  pte::TensorValue add_computed(const std::shared_ptr<const Graph>& graph, NodeId id);

  /// Data that a delegate looks up. Its key must follow from its content.
  void add_named(const std::string& key, pte::PendingData data);
  /// The same for a graph's only output, which is constant. Returns the key.
  std::string add_named(const std::shared_ptr<const Graph>& graph);
  /// Returns its index among the program's payloads.
  int64_t add_payload(const Bytes& bytes);

  /// By name. A state has an allocation only if methods share it, and no data if it starts as
  /// zeros.
  const std::map<std::string, pte::TensorValue>& states() const { return states_; }
  /// A further state, a bool that is true until those without data have been filled with zeros.
  const pte::TensorValue& unfilled_flag() const { return unfilled_flag_; }
  int64_t shared_arena_bytes() const { return shared_bytes_; }

 private:
  struct Hash {
    size_t operator()(const prim::Constant& constant) const { return constant.hash(); }
  };

  /// `produce` is called for each pass over the data.
  pte::TensorValue add(const TensorType& type, const std::function<Tensor()>& produce,
                       const std::function<void()>& release);

  pte::PendingProgram& program_;
  ptd::PendingWeights* external_;

  bool compares_content_;
  std::unordered_map<prim::Constant, pte::TensorValue, Hash> known_;
  std::map<std::string, pte::TensorValue> by_content_;
  std::map<std::string, pte::TensorValue> states_;
  pte::TensorValue unfilled_flag_;
  int64_t shared_bytes_ = 0;
};

/// Passes all elements, in logical order, as contiguous tensors that are small enough to stay in
/// the cache. The mapped pages behind them are given back to the system.
void for_each_chunk(const Tensor& tensor, const std::function<void(const Tensor&)>& action);

/// With upper bounds for the dynamic sizes. Throws if one has none.
pte::TensorValue declare_tensor(const TensorType& type);

}  // namespace taper::emit

#pragma once

#include <memory>
#include <set>
#include <vector>

#include "emit/kernel_calls.h"
#include "emit/size_writer.h"

namespace taper::emit {

/// Emits the instructions of one lowered graph: a method's, or a body.
class GraphWriter {
 public:
  using Slots = std::vector<pte::ValueId>;

  /// Emits all nodes, given the slots of the inputs. The last `carried` of those may be
  /// overwritten. The delegator may be null. A graph that `is_spelled_out` sees to its kernels'
  /// edge cases itself.
  GraphWriter(std::shared_ptr<const Graph> graph, Slots inputs, int64_t carried, PlanWriter& out,
              SizeWriter sizes, DataPool& data, Delegator* delegator, bool is_spelled_out = false);

  /// A slot that holds output `index` alone, in memory that no input has.
  pte::ValueId own_output(size_t index);
  /// Gives the last outputs to these slots, all at once. `copy_` marks a state for readers.
  void assign_outputs(const Slots& targets, bool as_states);

 private:
  const Node& node(NodeId id) const { return (*graph_)[id]; }
  /// Emits the node if that has not happened yet.
  pte::ValueId slot(NodeId id);
  Slots slots_of(std::span<const NodeId> ids);

  void add_delegate(const Stage& stage);
  pte::ValueId add_node(NodeId id);
  pte::ValueId add_weight(const prim::Constant& weight, const Node& current);
  pte::ValueId add_reshape(const Node& current);
  pte::ValueId add_spelled_out(NodeId id);
  pte::ValueId add_branch(NodeId id);
  pte::ValueId add_loop(NodeId id);
  bool can_scatter_in_place(NodeId id) const;

  // custom_calls.cpp
  pte::ValueId add_custom_call(NodeId id);
  pte::ValueId add_custom_argument(const CustomCall& call, size_t position, const Node& current);
  /// The Python number that a rank-0 node stands for.
  pte::ValueId add_number(NodeId id, const Origins& origins);

  pte::ValueId add_argument(const KernelArgument& argument, const Origins& origins);
  Slots add_arguments(const KernelCall& call, const Origins& origins);
  pte::ValueId add_call(const KernelCall& call, Slots arguments, const TensorType& type,
                        const Origins& origins);
  pte::ValueId add_call_in_float64(const KernelCall& call, Slots arguments, const Node& current);
  void copy(pte::ValueId from, pte::ValueId to, const Origins& origins);
  pte::ValueId converted(const std::string& op, pte::ValueId source, const TensorType& type,
                         const Origins& origins);
  pte::ValueId copy_of(NodeId id);

  std::shared_ptr<const Graph> graph_;
  Slots inputs_;
  PlanWriter& out_;
  SizeWriter sizes_;
  DataPool& data_;
  Delegator* delegator_;
  bool is_spelled_out_;
  std::vector<bool> in_place_;
  Slots slots_;
  std::map<NodeId, Slots> results_;
  std::set<NodeId> from_delegates_;
  std::set<pte::ValueId> given_out_;
  std::multiset<const void*> stored_addresses_;
};

}  // namespace taper::emit

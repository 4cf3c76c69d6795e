// What a backend provides to have parts of a program run by its delegate.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "emit/data_pool.h"
#include "formats/source_info.h"
#include "graph/outline.h"
#include "passes/rewrite.h"
#include "plan/stages.h"

namespace taper::emit {

/// The instruction that runs a stage. Its arguments are the tensors, the sizes, and then the
/// stage's outputs.
struct DelegateCall {
  pte::Delegate delegate;
  std::vector<NodeId> tensors;
  Shape sizes;
  /// For each call inside. Its index is its debug handle.
  std::vector<Origins> origins;
  ValueSources values = {};
  /// Replaces `origins` and `values` for a payload that cannot be read back.
  std::optional<Outline> outline = {};
};

/// Keeps what a file would not say of a tensor, if there is anything.
void note_value(ValueSources& values, int64_t id, const Shape& shape, std::string name = {});

/// What a report calls a node: the model's operator, or else the primitive.
std::string operator_name(const Node& node);

/// Whether adding the node `addend` to a matmul's result adds a bias: a constant with one value for
/// each column.
bool is_bias_of(const Graph& graph, NodeId addend, NodeId matmul);

class Delegator {
 public:
  virtual ~Delegator() = default;

  /// Sees each graph first, for changes that depend on a value's users.
  virtual Graph prepare(Graph graph) const { return graph; }
  /// Why the delegate does not take a node as it stands, or "" if it does.
  virtual std::string why_unsupported(const Graph& graph, NodeId id) const = 0;
  /// Whether the delegate may give a number for a node that it takes, where PyTorch gives NaN.
  /// Every delegate may for a clamp or a max pool, which no guard could fix without undoing a
  /// fusion.
  virtual bool may_lose_nan(const Primitive& op) const;
  /// A form of x that suits the delegate better. It must not undo what `lower` does.
  virtual Rewritten adapt(Value x, const Uses& uses) const = 0;
  /// Stores the payload and the constants of a stage, whose nodes it all takes.
  virtual DelegateCall write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                             DataPool& data) = 0;
};

}  // namespace taper::emit

// Batching rules: each primitive with one more leading axis. One without a rule runs in a loop.
#include "import/pt2/batching.h"

#include <algorithm>

#include "base/check.h"
#include "base/layout.h"
#include "graph/control.h"

namespace taper::pt2 {
namespace {

template <typename T>
std::vector<T> after(const T& first, std::vector<T> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Dims shifted(Dims axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

/// A value that has the leading axis, or is the same for all examples.
struct Batched {
  Value value;
  bool has_axis;

  /// With a leading axis that broadcasts.
  Value aligned() const { return has_axis ? value : unsqueeze(value, 0); }
  Value repeated(const Size& count) const {
    return has_axis ? value : expand(aligned(), after(count, value.shape()));
  }
};

/// One node, of which some operand has the leading axis.
class NodeBatcher {
 public:
  NodeBatcher(Builder& builder, const Node& node, std::vector<Batched> operands, Size count)
      : builder_(builder), node_(node), operands_(std::move(operands)), count_(std::move(count)) {}

  Value result() const {
    const std::optional<Value> direct = by_rule();
    return direct ? *direct : in_a_loop();
  }

 private:
  std::optional<Value> by_rule() const {
    using namespace prim;  // NOLINT(google-build-using-namespace)
    const Primitive& op = node_.op;
    if (op.is_elementwise() || op.is<MatMul>()) return broadcasting();
    if (op.is<Composite>()) return operands_[0].repeated(count_);
    if (op.is<Check>()) return repeating(op);
    if (op.is<Reshape>()) return repeating(Reshape{after(count_, node_.type.shape)});
    if (op.is<Expand>()) return repeating(Expand{after(count_, node_.type.shape)});
    if (const auto* each = op.as<Permute>())
      return repeating(Permute{after<int64_t>(0, shifted(each->order))});
    if (const auto* each = op.as<Reduce>())
      return repeating(Reduce{each->kind, shifted(each->axes)});
    if (const auto* each = op.as<Pad>())
      return repeating(Pad{after<Size>(0, each->before), after<Size>(0, each->after), each->value});
    if (op.is<Gather, Scatter>() && any_has_axis(op.is<Gather>() ? 1 : 2)) return indexing();
    if (op.is<Attention>()) return attention();
    if (op.is<Norm>() && !any_has_axis(1)) return builder_.add(op, values());
    if (op.is<Convolution, TransposedConvolution, Pool, Resize>() && !any_has_axis(1)) {
      Values images = values();
      images[0] = flatten(images[0], 0, 1);
      return with_result_shape(builder_.add(op, images));
    }
    return along_an_axis<ArgReduce, CumSum, Sort, Softmax, Slice, Update, Concat, Gather,
                         Scatter>();
  }

  /// For the primitives `Ps`, whose attribute `axis` only has to move.
  template <typename... Ps>
  std::optional<Value> along_an_axis() const {
    std::optional<Value> result;
    const auto attempt = [&]<typename P>(const P* op) {
      if (op == nullptr) return;
      P moved = *op;
      ++moved.axis;
      result = repeating(moved);
    };
    (attempt(node_.op.as<Ps>()), ...);
    return result;
  }

  bool any_has_axis(size_t first) const {
    return std::ranges::any_of(std::span(operands_).subspan(first), &Batched::has_axis);
  }

  Values values() const {
    Values values;
    values.reserve(operands_.size());
    for (const Batched& operand : operands_) values.push_back(operand.value);
    return values;
  }

  Value with_result_shape(Value x) const { return reshape(x, after(count_, node_.type.shape)); }

  Value broadcasting() const {
    Values aligned;
    aligned.reserve(operands_.size());
    for (const Batched& operand : operands_) aligned.push_back(operand.aligned());
    return builder_.add(node_.op, aligned);
  }

  /// Gives the leading axis to all operands but indices.
  Value repeating(const Primitive& op) const {
    const size_t data = op.is<prim::Gather>() ? 1 : op.is<prim::Scatter>() ? 2 : operands_.size();
    Values all = values();
    for (size_t k = 0; k < data; ++k) all[k] = operands_[k].repeated(count_);
    return builder_.add(op, all);
  }

  /// Where the indices differ, the examples' axis moves next to the indexed ones, and is indexed
  /// too.
  Value indexing() const {
    const auto* read = node_.op.as<prim::Gather>();
    const int64_t axis = read != nullptr ? read->axis : node_.op.as<prim::Scatter>()->axis;
    const size_t data = read != nullptr ? 1 : 2;
    const bool is_one_table = read != nullptr && !operands_[0].has_axis;
    Values all;
    for (size_t k = 0; k < operands_.size(); ++k) {
      const Value each = operands_[k].repeated(count_);
      if (k == data && !is_one_table)
        all.push_back(expand(along_axis(iota(builder_, count_), 0, each.rank()), each.shape()));
      all.push_back(k >= data      ? each
                    : is_one_table ? operands_[0].value
                                   : move_axis(each, 0, axis));
    }
    return move_axis(builder_.add(node_.op, all), axis, 0);
  }

  Value attention() const {
    Values all;
    const Size batch = node_.type.shape[0];
    for (const Batched& operand : operands_) {
      const Value each = operand.repeated(count_);
      Shape shape = each.shape();
      shape[1] = batch;
      all.push_back(flatten(expand(each, shape), 0, 1));
    }
    return with_result_shape(builder_.add(node_.op, all));
  }

  Value in_a_loop() const {
    Values sequences;
    for (const Batched& operand : operands_)
      if (operand.has_axis) sequences.push_back(operand.value);
    const auto step = [&](const Values& /*carried*/, const Values& rows) {
      Values all = values();
      for (size_t k = 0, next = 0; k < all.size(); ++k)
        if (operands_[k].has_axis) all[k] = rows[next++];
      return ScanStep{{}, {builder_.add(node_.op, all)}};
    };
    return scan({}, sequences, step).outputs[0];
  }

  Builder& builder_;
  const Node& node_;
  std::vector<Batched> operands_;
  Size count_;
};

bool draws(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.is<prim::Random>() ||
           std::ranges::any_of(node.op.bodies(),
                               [](const prim::Body& body) { return draws(*body); });
  });
}

/// For a function with control flow, a custom operator or a size that depends on data.
Values example_by_example(Builder& builder, const Builder::Traced& function, const Values& batches,
                          bool draws_apart) {
  if (!draws_apart && draws(function.graph))
    unsupported("a vmap with control flow cannot give its examples the same random numbers");
  require(!batches.empty(), "it maps over no tensor");
  const auto step = [&](const Values& /*carried*/, const Values& rows) {
    Values inputs = function.captured;
    inputs.insert(inputs.end(), rows.begin(), rows.end());
    return ScanStep{{}, inline_graph(builder, function.graph, inputs)};
  };
  return scan({}, batches, step).outputs;
}

}  // namespace

Values inline_batched(Builder& builder, const Builder::Traced& function, const Values& batches,
                      const Size& count, bool draws_apart) {
  const Graph& graph = function.graph;
  const auto needs_loop = [](const Node& node) {
    return node.op.is<prim::If, prim::Loop, prim::Opaque, prim::BindSymbol>();
  };
  if (std::ranges::any_of(graph.nodes, needs_loop))
    return example_by_example(builder, function, batches, draws_apart);

  std::vector<Batched> values;
  values.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    builder.set_origins(node.origins);
    const std::vector<Batched> operands = permuted(values, node.operands);
    if (const auto* input = node.op.as<prim::Input>()) {
      const int64_t parameter = input->index - std::ssize(function.captured);
      values.push_back(parameter < 0 ? Batched{function.captured[input->index], false}
                                     : Batched{batches[parameter], true});
    } else if (const auto* draw = node.op.as<prim::Random>(); draw != nullptr && draws_apart) {
      prim::Random all = *draw;
      all.type.shape = after(count, all.type.shape);
      values.push_back({builder.add(all, {}), true});
    } else if (std::ranges::any_of(operands, &Batched::has_axis)) {
      values.push_back({NodeBatcher(builder, node, operands, count).result(), true});
    } else {
      Values same;
      same.reserve(operands.size());
      for (const Batched& operand : operands) same.push_back(operand.value);
      values.push_back({builder.add(node.op, same), false});
    }
  }
  Values results;
  results.reserve(graph.outputs.size());
  for (const NodeId id : graph.outputs) results.push_back(values[id].repeated(count));
  return results;
}

}  // namespace taper::pt2

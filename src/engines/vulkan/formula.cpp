#include "engines/vulkan/formula.h"

#include <cstring>
#include <map>

#include "base/elements.h"
#include "engines/vulkan/storage.h"
#include "graph/ops.h"

namespace taper::vulkan {
namespace {

using prim::Binary;
using prim::Unary;

// The shaders have these lists by number.
static_assert(Unary::HardSwish == kFirstBinary - 1 && Binary::LessEqual == 20 &&
              static_cast<int>(DType::Float32) == 8);
static_assert(prim::Pool::PaddedMean + 1 == kFilter && prim::Softmax::Log + 1 == kLayerNorm &&
              prim::Reduce::Max == 4);

/// An epilogue is unrolled for each quad that a thread holds.
constexpr size_t kMostEpilogueSteps = 12;

int32_t encode(int action, DType from, DType to, int64_t a = 0, int64_t b = 0, int64_t c = 0) {
  return static_cast<int32_t>(action | (static_cast<int>(from) << 7) |
                              (static_cast<int>(to) << 11) | (a << 15) | (b << 20) | (c << 25));
}

class Compiler {
 public:
  Compiler(const Graph& graph, std::span<const NodeId> nodes) : graph_(graph), nodes_(nodes) {
    formula_.is_epilogue = !is_pointwise(graph[nodes.front()]);
  }

  std::optional<Formula> compile() && {
    const NodeId root = nodes_.back();
    const Node& node = graph_[root];
    const int64_t result = value(root, root, Dims(points_of(graph_, root).size()));
    if (result + 1 != std::ssize(formula_.steps))
      add(kCast, node.type.dtype, node.type.dtype, result);
    return fits() ? std::optional(std::move(formula_)) : std::nullopt;
  }

 private:
  bool fits() const {
    const bool is_epilogue = formula_.is_epilogue;
    // Outside its part, a node computes on other elements, which must not fail the call.
    const bool fails_falsely = divides_ && !formula_.ranges.empty();
    return !fails_falsely &&
           formula_.steps.size() <= (is_epilogue ? kMostEpilogueSteps : kMostSteps) &&
           std::ssize(formula_.leaves) <= kMostInputs - (is_epilogue ? kFactors : 0) &&
           formula_.ranges.size() <= kMostCounters && formula_.literals.size() <= kMostLiterals;
  }

  int64_t add(int action, DType from, DType to, int64_t a = 0, int64_t b = 0, int64_t c = 0) {
    formula_.steps.push_back(encode(action, from, to, a, b, c));
    formula_.has_int64 = formula_.has_int64 || to == DType::Int64;

    return std::ssize(formula_.steps) - 1;
  }

  int64_t literal(const Tensor& element) {
    const Tensor stored = to_stored(element);
    std::memcpy(formula_.literals.emplace_back().data(), stored.data(), stored.byte_count());
    return add(kLiteral, element.dtype(), element.dtype(), std::ssize(formula_.literals) - 1);
  }

  int64_t literal(double number, DType dtype) {
    return literal(narrow<double>({number}, dtype, {}));
  }

  int64_t leaf(NodeId id, NodeId user, const Dims& start) {
    if (const Tensor* element = repeated_element(graph_, id)) return literal(*element);
    const int64_t input = std::ssize(formula_.leaves) + (formula_.is_epilogue ? kFactors : 0);
    formula_.leaves.push_back({id, user, start});
    return add(kLoad, graph_[id].type.dtype, graph_[id].type.dtype, input);
  }

  int64_t within(Formula::Range range, DType dtype, int64_t inside, int64_t outside) {
    formula_.ranges.push_back(range);
    const int64_t holds = add(kInside, DType::Bool, DType::Bool, std::ssize(formula_.ranges) - 1);
    return add(kSelect, dtype, dtype, holds, inside, outside);
  }

  /// The register of a value whose first element lies at `start` in the result.
  int64_t value(NodeId id, NodeId user, const Dims& start) {
    if (!fits()) return 0;
    if (!std::ranges::binary_search(nodes_, id) && formula_.is_epilogue)
      return leaf(id, user, start);
    const auto [known, is_new] = registers_.try_emplace({id, start});
    if (is_new)
      known->second =
          std::ranges::binary_search(nodes_, id) ? member(id, start) : leaf(id, user, start);
    return known->second;
  }

  int64_t member(NodeId id, const Dims& start) {
    const Node& node = graph_[id];
    const DType dtype = node.type.dtype;
    if (formula_.is_epilogue && id == nodes_.front()) return head(id);
    if (const auto* op = node.op.as<prim::Concat>()) return concatenation(*op, id, start);
    if (const auto* op = node.op.as<prim::Pad>()) return padding(*op, id, start);

    std::array<int64_t, 3> in = {};
    for (size_t k = 0; k < node.operands.size(); ++k) in.at(k) = value(node.operands[k], id, start);
    int action = node.op.is<prim::Select>() ? kSelect : kCast;
    if (node.op.is<prim::Reshape>()) return in[0];
    if (const auto* op = node.op.as<Unary>()) action = op->kind;
    if (const auto* op = node.op.as<Binary>()) action = kFirstBinary + op->kind;
    if (const auto* op = node.op.as<prim::Clamp>()) return clamping(*op, dtype, in[0]);
    if (const auto* op = node.op.as<prim::Check>()) {
      formula_.failure = op->message;
      return add(kCheck, DType::Bool, DType::Bool, in[0]);
    }
    if (can_fail(node)) {
      divides_ = true;
      formula_.failure = "";
    }
    return add(action, graph_[node.operands.back()].type.dtype, dtype, in[0], in[1], in[2]);
  }

  /// A bound that is absent is left out, since a device need not compute with infinities.
  int64_t clamping(const prim::Clamp& op, DType dtype, int64_t x) {
    const auto bound = [&](double number) { return literal(number, DType::Float32); };
    if (static_cast<float>(op.high) == kInfinity) {
      if (static_cast<float>(op.low) == -kInfinity) return x;
      return add(kFirstBinary + Binary::Max, dtype, dtype, x, bound(op.low));
    }
    const int64_t high = bound(op.high);
    if (static_cast<float>(op.low) == -kInfinity)
      return add(kFirstBinary + Binary::Min, dtype, dtype, x, high);
    return add(kClamp, dtype, dtype, x, bound(op.low), high);
  }

  int64_t head(NodeId id) {
    const int64_t sum = add(kHead, DType::Float32, DType::Float32);
    if (!graph_[id].op.is<prim::Convolution>()) return sum;
    return add(kFirstBinary + Binary::Add, DType::Float32, DType::Float32, sum,
               leaf(graph_[id].operands[2], id, {}));
  }

  int64_t concatenation(const prim::Concat& op, NodeId id, Dims start) {
    std::optional<int64_t> whole;
    for (const NodeId part : graph_[id].operands) {
      const int64_t length = graph_[part].type.shape[op.axis].value();
      if (length == 0) continue;
      const int64_t own = value(part, id, start);
      whole = whole ? within({op.axis, start[op.axis], length}, graph_[id].type.dtype, own, *whole)
                    : own;
      start[op.axis] += length;
    }
    return *whole;
  }

  int64_t padding(const prim::Pad& op, NodeId id, Dims start) {
    const Node& node = graph_[id];
    const Shape& shape = graph_[node.operands[0]].type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) start[axis] += op.before[axis].value();
    const int64_t filler = literal(op.value, node.type.dtype);
    int64_t padded = value(node.operands[0], id, start);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] != node.type.shape[axis])
        padded = within({axis, start[axis], shape[axis].value()}, node.type.dtype, padded, filler);
    }
    return padded;
  }

  const Graph& graph_;
  std::span<const NodeId> nodes_;
  Formula formula_;
  std::map<std::pair<NodeId, Dims>, int64_t> registers_;
  bool divides_ = false;
};

}  // namespace

std::optional<Formula> Formula::of(const Graph& graph, std::span<const NodeId> nodes) {
  return Compiler(graph, nodes).compile();
}

Formula Formula::copy() { return {.steps = {encode(kLoad, DType::Int32, DType::Int32)}}; }

Formula Formula::unchanged() {
  return {.steps = {encode(kHead, DType::Float32, DType::Float32)}, .is_epilogue = true};
}

void Formula::apply_to(Launch& launch) const {
  std::map<std::string, int64_t>& choices = launch.kernel.choices;
  choices["kStepCount"] = std::ssize(steps);
  for (size_t k = 0; k < steps.size(); ++k) {
    const int action = steps[k] & 127;
    choices["kStep" + std::to_string(k)] = steps[k];
    choices["kActions" + std::to_string(action / 32)] |= int64_t{1} << (action % 32);
  }
  std::ranges::copy(literals, launch.parameters.literals);
  if (has_int64) launch.use(DType::Int64);
  launch.failure = failure;
}

Dims points_of(const Graph& graph, NodeId id) {
  return fixed_dims(graph[graph[id].op.is<prim::Check>() ? graph[id].operands[0] : id].type.shape);
}

bool is_pointwise(const Node& node) {
  return node.op.is_elementwise() || node.op.is<prim::Concat, prim::Pad, prim::Check>();
}

/// As `apply_cheap` in shaders/activations.glsl.
bool is_cheap(const Node& node) {
  if (node.type.dtype != DType::Float32) return false;
  if (const auto* op = node.op.as<Unary>()) {
    return op->kind <= Unary::Abs || op->kind == Unary::Exp || op->kind == Unary::Tanh ||
           op->kind >= Unary::Sigmoid;
  }
  if (const auto* op = node.op.as<Binary>())
    return op->kind <= Binary::Div || op->kind == Binary::Min || op->kind == Binary::Max;
  return node.op.is<prim::Clamp>();
}

bool can_fail(const Node& node) {
  const auto* op = node.op.as<Binary>();
  if (op != nullptr && !is_float(node.type.dtype))
    return op->kind >= Binary::FloorDiv && op->kind <= Binary::Fmod;
  return node.op.is<prim::Check, prim::Gather, prim::Scatter>();
}

}  // namespace taper::vulkan

#include "engines/vulkan/support.h"

#include <fmt/core.h>

#include "base/integers.h"
#include "engines/vulkan/adapt.h"
#include "engines/vulkan/steps/steps.h"
#include "engines/vulkan/storage.h"
#include "passes/convolutions.h"

namespace taper::vulkan {
namespace {

using namespace prim;

/// Each thread of a scatter that adds may compare its index with all others.
constexpr int64_t kMostScattered = 4096;
constexpr int64_t kMostComparisons = int64_t{1} << 31;
constexpr int64_t kMostIndices = 4;
/// One workgroup goes through a line.
constexpr int64_t kLongestLine = kLongestLoop * kThreads;

int64_t count_of(const TensorType& type) { return element_count(type.shape).value(); }

/// How many elements one thread would go through.
int64_t taps_of(const Graph& graph, const Node& node, const TensorType& operand) {
  int64_t taps = 1;
  const auto* convolution = node.op.as<Convolution>();
  const auto* pool = node.op.as<Pool>();
  if (pool != nullptr ||
      (convolution != nullptr && is_depthwise(*convolution, graph[node.operands[1]].type))) {
    for (const Window& window : pool != nullptr ? pool->windows : convolution->windows)
      taps *= window.size;
  } else if (const auto* resize = node.op.as<Resize>();
             resize != nullptr && resize->kind == Resize::Area) {
    for (int64_t axis = 2; axis < operand.rank(); ++axis)
      taps *= ceil_div(operand.shape[axis].value(), node.type.shape[axis].value()) + 1;
  }
  return taps;
}

std::string limit_of_kernel(const Graph& graph, const Node& node, const Traits& traits) {
  const TensorType& operand = graph[node.operands[0]].type;
  if (node.op.is<TransposedConvolution>()) return "it has no kernel";
  if (const auto* pool = node.op.as<Pool>(); pool != nullptr && pool->kind == Pool::ArgMax)
    return "it has no kernel for the indices of a pool";
  if (taps_of(graph, node, operand) > kLongestLoop)
    return fmt::format("a window has over {} taps", kLongestLoop);
  if (node.op.is<Concat>() && std::ssize(node.operands) > kMostInputs)
    return "it has too many parts";
  if (node.op.is<Attention>() &&
      !attention_fits(operand.shape[3].value(), node.type.shape[3].value(), traits))
    return "its heads do not fit in shared memory";
  if (node.op.is<Gather, Scatter>() &&
      std::ssize(node.operands) - (node.op.is<Gather>() ? 1 : 2) > kMostIndices)
    return fmt::format("it has over {} indices", kMostIndices);
  if (const auto* scatter = node.op.as<Scatter>(); scatter != nullptr && scatter->adds) {
    const int64_t places = count_of(graph[node.operands[2]].type);
    if (places > kMostScattered ||
        places * count_of(graph[node.operands[1]].type) > kMostComparisons)
      return "it adds to too many places";
  }
  const int64_t line = node.op.visit([&](const auto& op) -> int64_t {
    if constexpr (requires { op.axis; }) return operand.shape[op.axis].value();
    return operand.shape.empty() ? 1 : operand.shape.back().value();
  });
  if (node.op.is<ArgReduce, CumSum, Softmax, Norm>() && line > kLongestLine)
    return fmt::format("its axis is longer than {}", kLongestLine);
  return "";
}

/// Why the node, as it is, has no kernel.
std::string lack_of_kernel(const Graph& graph, const Node& node, const Traits& traits) {
  std::vector<const TensorType*> types = {&node.type};
  for (const NodeId operand : node.operands) types.push_back(&graph[operand].type);
  const auto any = [&](const auto& test) {
    return std::ranges::any_of(types, [&](const TensorType* type) { return test(*type); });
  };
  if (node.op.is<Random, Bitcast, Sort, Opaque, Result>() || node.op.is_quantization())
    return "it has no kernel";
  if (any([](const TensorType& type) { return type.dtype == DType::Float64; }))
    return "it does not compute in float64";
  if (node.op.is<MatMul, Convolution, TransposedConvolution, Attention, Pool, Resize, Softmax,
                 Norm>() &&
      any([](const TensorType& type) { return type.dtype != DType::Float32; }))
    return "its kernel is for float32";
  if (any([](const TensorType& type) { return type.rank() >= kMostLoops; }))
    return fmt::format("a tensor has over {} axes", kMostLoops - 1);
  // Views and indices need only words.
  const auto is_int64 = [](const TensorType& type) { return type.dtype == DType::Int64; };
  if (!traits.has_int64 && !node.op.is_view() && !node.op.is<Update>() &&
      (node.op.is<Gather, Scatter>() ? is_int64(node.type) : any(is_int64)))
    return "this device has no int64";

  if (node.operands.empty() || any([](const TensorType& type) { return !is_fixed(type.shape); }))
    return "";
  if (any([&](const TensorType& type) { return stored_bytes(type) > traits.largest_buffer; }))
    return "a tensor is larger than this device's buffers";
  if (count_of(node.type) == 0 || node.op.is_view()) return "";
  if (!node.op.is<Concat, Update, Check>() &&
      any([](const TensorType& type) { return count_of(type) == 0; }))
    return "an operand is empty";
  return limit_of_kernel(graph, node, traits);
}

}  // namespace

std::string why_unsupported(const Graph& graph, NodeId id, const Traits& traits) {
  const Node& node = graph[id];
  std::string reason = lack_of_kernel(graph, node, traits);
  const auto is_fixed_size = [&](NodeId operand) { return is_fixed(graph[operand].type.shape); };
  // Adapting may cure these, and may enlarge a convolution that has several filters to a channel.
  const auto* convolution = node.op.as<Convolution>();
  const bool may_change =
      reason.empty()
          ? convolution != nullptr && convolution->groups > 1
          : node.op.is<MatMul, Convolution, TransposedConvolution, Attention, Gather, Concat>() ||
                node.op.is_quantization();
  if (!may_change || !is_fixed_size(id) || !std::ranges::all_of(node.operands, is_fixed_size))
    return reason;
  std::vector<NodeId> inputs;
  const Graph adapted = adapt(extract(graph, {id}, {id}, inputs), traits);
  for (const Node& part : adapted.nodes) {
    reason = part.is_constant ? "" : lack_of_kernel(adapted, part, traits);
    if (!reason.empty()) break;
  }
  return reason;
}

}  // namespace taper::vulkan

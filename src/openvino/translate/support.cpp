#include "openvino/translate/support.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/elements.h"
#include "base/integers.h"
#include "graph/evaluate.h"
#include "graph/ops.h"
#include "openvino/translate/accurate_sums.h"
#include "openvino/translate/expand.h"
#include "plan/stages.h"

namespace taper::openvino {
namespace {

using namespace prim;

/// Plugins downcast int64 to int32, and compare, sum and select those as floats.
constexpr int64_t kLargestInteger = 1 << 24;
/// Up to this, half a unit outweighs the rounding of a quotient.
constexpr int64_t kLargestDividend = 1 << 20;
constexpr int64_t kHighestRank = 8;

bool is_within(Bounds bounds, int64_t limit) { return bounds.min >= -limit && bounds.max <= limit; }
bool is_wide(DType dtype) { return dtype == DType::Int32 || dtype == DType::Int64; }

std::string why_tensor_unsupported(const Graph& graph, NodeId id) {
  const TensorType& type = graph[id].type;
  if (type.dtype == DType::Float64) return "OpenVINO does not compute in float64";
  if (type.rank() > kHighestRank) return "a tensor has more than eight axes";
  if (std::ranges::any_of(type.shape, [&](const Size& size) { return may_be_empty(graph, size); }))
    return "a tensor may be empty";
  if (is_wide(type.dtype) && !is_within(bounds_of(graph, id), kLargestInteger))
    return "an integer may be above 2^24, where OpenVINO is not exact";
  return "";
}

/// A dividend with no limit passes, or no strided layer would be taken at sizes without one.
bool has_large_dividend(const Size& size) {
  if (size.is_fixed() || !size.symbol_name().empty()) return false;
  const auto [kind, left, right] = size.split();
  const Bounds bounds = left.bounds();
  const bool is_limited = bounds.min > -kUnbounded && bounds.max < kUnbounded;
  return (kind == Size::Operation::FloorDiv && is_limited && !is_within(bounds, kLargestInteger)) ||
         has_large_dividend(left) || has_large_dividend(right);
}

/// The sizes that a node's layers may have to compute.
Shape sizes_in(const Node& node) {
  Shape sizes = node.type.shape;
  if (const auto* op = node.op.as<SizeValue>()) sizes.push_back(op->size);
  if (const auto* op = node.op.as<Slice>()) sizes.push_back(op->start);
  if (const auto* op = node.op.as<Update>()) sizes.push_back(op->start);
  if (const auto* op = node.op.as<Pad>())
    sizes.insert(sizes.end(), op->before.begin(), op->before.end());
  return sizes;
}

bool is_in_range(const Graph& graph, NodeId index, const Size& size, bool wraps) {
  // With dynamic shapes, only the way that an index is made can show it.
  const Node& source = graph[behind_views(graph, index)];
  if (const auto* iota = source.op.as<Iota>(); iota != nullptr && iota->length == size) return true;
  if (const auto* search = source.op.as<ArgReduce>();
      search != nullptr && graph[source.operands[0]].type.shape[search->axis] == size)
    return true;
  const Bounds bounds = bounds_of(graph, index);
  return bounds.max < size.bounds().min && bounds.min >= (wraps ? -size.bounds().min : 0);
}

constexpr const char* kUnchecked = "an index may be out of range, which OpenVINO would not report";

std::string why_gather_unsupported(const Graph& graph, const Node& node, const Gather& op) {
  const Shape& shape = graph[node.operands[0]].type.shape;
  Size merged = 1;
  for (size_t k = 1; k < node.operands.size(); ++k) {
    const Size& size = shape[op.axis + k - 1];
    if (!is_in_range(graph, node.operands[k], size, op.wraps)) return kUnchecked;
    merged = merged * size;
  }
  const bool fits = node.operands.size() == 2 || is_within(merged.bounds(), kLargestInteger);
  return fits ? "" : "its indices address more than 2^24 elements";
}

std::string why_scatter_unsupported(const Graph& graph, const Node& node, const Scatter& op) {
  if (op.adds || node.operands.size() > 3) return "OpenVINO does not order repeated indices";
  const NodeId index = node.operands[2];
  if (graph[index].type.rank() == 0) return "OpenVINO takes no index of rank 0";
  if (!is_in_range(graph, index, node.type.shape[op.axis], false)) return kUnchecked;
  if (element_count(graph[index].type.shape) == 1 || graph[index].op.is<Iota>()) return "";
  if (graph[index].is_constant) {
    const Dims values = widen<int64_t>(evaluate_constant(graph, index));
    if (std::set(values.begin(), values.end()).size() == values.size()) return "";
  }
  return "OpenVINO does not order repeated indices";
}

std::string why_binary_unsupported(const Graph& graph, const Node& node, Binary::Kind kind) {
  const DType dtype = graph[node.operands[0]].type.dtype;
  if (kind == Binary::Atan2 || kind == Binary::ShiftLeft || kind == Binary::ShiftRight)
    return "OpenVINO has no layer for it";
  if (kind >= Binary::And && kind <= Binary::Xor)
    return dtype == DType::Bool ? "" : "OpenVINO takes it only for bools";
  if (kind == Binary::Pow && !is_float(dtype)) return "OpenVINO takes it only for floats";
  if (kind < Binary::FloorDiv || kind > Binary::Fmod) return "";
  if (is_float(dtype)) return "OpenVINO rounds the quotient, which can be off by one";
  const Bounds dividend = bounds_of(graph, node.operands[0]);
  const bool floors = kind == Binary::FloorDiv || kind == Binary::Mod || dividend.min >= 0;
  const bool is_exact = is_wide(dtype) && floors && is_within(dividend, kLargestDividend) &&
                        bounds_of(graph, node.operands[1]).min > 0;
  return is_exact ? "" : "OpenVINO divides exactly only small integers by positive ones";
}

std::string why_cast_unsupported(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!is_integer(node.type.dtype)) return "";
  if (is_float(graph[node.operands[0]].type.dtype))
    return "OpenVINO may round where PyTorch truncates";
  const bool fits = bounds_of(graph, id) == bounds_of(graph, node.operands[0]);
  return fits ? "" : "OpenVINO saturates where PyTorch wraps around";
}

/// Whether the window has a tap inside the image wherever it stands, at each size of the image.
bool always_touches(const Window& window, Bounds sizes) {
  if (std::max(window.pad_before, window.pad_after) >= window.span()) return false;
  // Only an image that is narrower than the dilation fits between two taps.
  for (int64_t size = sizes.min; size <= sizes.max && size < window.dilation; ++size) {
    const int64_t end = size + window.pad_after;
    for (int64_t output = 0; window.source(output, window.size - 1) < end; ++output) {
      const int64_t first_tap =
          ceil_div(std::max<int64_t>(-window.source(output, 0), 0), window.dilation);
      if (window.source(output, first_tap) >= size) return false;
    }
  }
  return true;
}

std::string why_convolution_unsupported(const Convolution& op, const Shape& image) {
  for (size_t axis = 2; const Window& window : op.windows) {
    if (!always_touches(window, image[axis++].bounds()))
      return "a window may hold nothing but padding, which can crash OpenVINO";
  }
  return "";
}

bool adds_whole_stride(const Window& window) { return -window.pad_after >= window.stride; }

bool may_overflow(const Primitive& op) {
  if (const auto* binary = op.as<Binary>()) return binary->kind <= Binary::Mul;
  if (const auto* reduce = op.as<Reduce>()) return reduce->kind < Reduce::Min;
  return op.is<Unary, CumSum>();
}

std::string why_operator_unsupported(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const DType dtype = node.type.dtype;
  if (const auto* op = node.op.as<Unary>(); op != nullptr && op->kind == Unary::Not)
    return dtype == DType::Bool ? "" : "OpenVINO takes it only for bools";
  if (may_overflow(node.op) && !is_float(dtype) && !is_wide(dtype))
    return "OpenVINO saturates where PyTorch wraps around";
  if (const auto* op = node.op.as<Binary>()) return why_binary_unsupported(graph, node, op->kind);
  if (node.op.is<Cast>()) return why_cast_unsupported(graph, id);
  if (const auto* op = node.op.as<Gather>()) return why_gather_unsupported(graph, node, *op);
  if (const auto* op = node.op.as<Scatter>()) return why_scatter_unsupported(graph, node, *op);
  if (node.op.is<MatMul, Convolution, TransposedConvolution, Pool, Resize>() && !is_float(dtype))
    return "OpenVINO takes it only for floats";
  if (node.op.is<Convolution, TransposedConvolution>() &&
      !is_fixed(graph[node.operands[1]].type.shape))
    return "OpenVINO takes no filter with a dynamic shape";
  if (const auto* op = node.op.as<Convolution>())
    return why_convolution_unsupported(*op, graph[node.operands[0]].type.shape);
  if (const auto* op = node.op.as<TransposedConvolution>();
      op != nullptr && std::ranges::any_of(op->windows, adds_whole_stride))
    return "OpenVINO misplaces an output padding that is as large as the stride";
  if (const auto* op = node.op.as<Pool>(); op != nullptr && op->kind == Pool::ArgMax)
    return "OpenVINO orders ties and NaN otherwise than PyTorch";
  if (const auto* op = node.op.as<Resize>()) {
    const Shape& shape = graph[node.operands[0]].type.shape;
    const bool has_taps = is_fixed({shape.begin() + 2, shape.end()}) && is_fixed(op->sizes);
    return has_taps || has_layer(*op, shape) ? "" : "OpenVINO may pick other pixels than PyTorch";
  }
  return "";
}

}  // namespace

std::string why_unsupported(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const Primitive& op = node.op;
  if (op.is_effect() || !op.bodies().empty() || op.is<Opaque, Result>())
    return "a payload has no checks or control flow";
  if (op.is<Sort>()) return "OpenVINO orders ties and NaN otherwise than PyTorch";
  if (op.is<Random, Bitcast, Unpack>()) return "OpenVINO has no layer for it";
  for (const NodeId operand : node.operands) {
    const bool is_left_out = op.is<Concat>() && graph[operand].is_constant &&
                             element_count(graph[operand].type.shape) == 0;
    if (std::string reason = why_tensor_unsupported(graph, operand);
        !reason.empty() && !is_left_out)
      return reason;
  }
  if (std::string reason = why_tensor_unsupported(graph, id); !reason.empty()) return reason;
  if (std::ranges::any_of(sizes_in(node), has_large_dividend))
    return "it divides a size that may be above 2^24, where OpenVINO is not exact";
  if (std::string reason = why_sums_unsupported(graph, id); !reason.empty()) return reason;
  return why_operator_unsupported(graph, id);
}

}  // namespace taper::openvino

#include "emit/delegates/vulkan/vulkan.h"

#include <fmt/core.h>

#include "emit/delegates/vulkan/accurate_sums.h"
#include "emit/delegates/vulkan/adapt.h"
#include "emit/delegates/vulkan/constants.h"
#include "emit/delegates/vulkan/masks.h"
#include "emit/delegates/vulkan/payload_writer.h"
#include "emit/quantized_calls.h"
#include "passes/long_sums.h"

namespace taper::emit::vulkan {
namespace {

std::string type_refusal(DType dtype, const Specs& specs) {
  switch (specs.effective(dtype)) {
    case DType::Float16:
    case DType::Float32:
    case DType::Int32: return "";
    case DType::Bool: return specs.skip_bool_tensors ? "skip_bool_tensors is on" : "";
    default: return fmt::format("ExecuTorch's shaders do not compute in {}", to_string(dtype));
  }
}

/// Why the GPU cannot hold a node's value, or "".
std::string tensor_refusal(const Graph& graph, NodeId id, const Specs& specs) {
  const Node& node = graph[id];
  if (std::string reason = type_refusal(node.type.dtype, specs); !reason.empty()) return reason;
  for (const Size& size : node.type.shape) {
    if (may_be_empty(graph, size)) return "a tensor may be empty";
  }
  if (node.type.rank() > 8) return "a tensor has more than eight axes";
  if (!fits(node.type, kBuffer, specs)) return "a tensor exceeds the buffer limit";
  if (node.is_constant && node.type.dtype == DType::Int64) {
    if (const std::optional<int64_t> wide = find_wide_integer(graph, id))
      return fmt::format("the constant {} does not fit in int32", *wide);
  }
  return "";
}

std::string tensors_refusal(const Graph& graph, NodeId id, const Specs& specs) {
  for (const NodeId operand : graph[id].operands) {
    if (std::string reason = tensor_refusal(graph, operand, specs); !reason.empty()) return reason;
  }
  return tensor_refusal(graph, id, specs);
}

Rewritten drop_empty_parts(Value x) {
  const auto* op = x.as<prim::Concat>();
  if (op == nullptr) return std::nullopt;
  Values parts = x.operands();
  const size_t dropped = std::erase_if(parts, [&](Value part) { return part.size(op->axis) == 0; });
  return dropped == 0 || parts.empty() ? Rewritten() : concat(parts, op->axis);
}

}  // namespace

bool Backend::may_lose_nan(const Primitive& op) const {
  const auto* reduction = op.as<prim::Reduce>();
  return Delegator::may_lose_nan(op) || op.is<prim::Softmax, prim::Attention>() ||
         op == prim::Unary{prim::Unary::Tanh} || op == prim::Binary{prim::Binary::Min} ||
         op == prim::Binary{prim::Binary::Max} ||
         (reduction != nullptr && reduction->kind >= prim::Reduce::Min);
}

std::string Backend::why_unsupported(const Graph& graph, NodeId id) const {
  const Primitive& op = graph[id].op;
  if (op.is_effect() || !op.bodies().empty() || op.is<prim::Result>())
    return "a payload has no checks or control flow";
  if (std::string reason = tensors_refusal(graph, id, specs_); !reason.empty()) return reason;
  if (sums_drift(graph, id)) return kWhyLongSums;
  const Choice choice = choose_operator(graph, id, specs_);
  const auto* refused = std::get_if<Refusal>(&choice);
  return refused != nullptr ? refused->reason : "";
}

Rewritten Backend::adapt(Value x, const Uses& uses) const {
  if (const Rewritten fewer = drop_empty_parts(x)) return fewer;
  const Graph& graph = x.builder().graph();
  if (why_unsupported(graph, x.id()).empty()) {
    if (const Rewritten narrow = adapt_quantized(x, specs_)) return narrow;
    if (const Rewritten shifted = shift_long_rows(x)) return shifted;
    const auto* op = x.as<prim::Softmax>();
    return op != nullptr ? guard_softmax(*op, x.operand(0), specs_) : save_copies(x, uses);
  }
  if (!tensors_refusal(graph, x.id(), specs_).empty() || is_row_lookup(graph, x.node()))
    return std::nullopt;
  if (!sums_drift(graph, x.id())) return adapt_refused(x, specs_);
  const bool fits_a_shader =
      std::holds_alternative<OperatorCall>(choose_operator(graph, x.id(), specs_));
  return fits_a_shader ? reduce_by_rows(x) : std::nullopt;
}

emit::DelegateCall Backend::write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                                  emit::DataPool& data) {
  PayloadWriter writer(graph, specs_, data);
  emit::DelegateCall call = writer.write(stage);
  narrowed_.add(*graph, stage, specs_);
  for (const std::string& warning : writer.warnings()) {
    if (warnings_ != nullptr && std::ranges::count(*warnings_, warning) == 0)
      warnings_->push_back(warning);
  }
  if (warnings_ != nullptr) narrowed_.warn(*warnings_);
  return call;
}

}  // namespace taper::emit::vulkan

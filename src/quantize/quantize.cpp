#include "quantize/quantize.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "base/check.h"
#include "base/elements.h"
#include "graph/evaluate.h"
#include "graph/quant_params.h"
#include "passes/optimize.h"
#include "passes/rewrite.h"
#include "plan/constant_key.h"
#include "quantize/round_weights.h"

namespace taper {
namespace {

/// A smaller weight would save less than it takes to describe.
constexpr int64_t kFewestElements = 1024;

/// Whether one of the operators behind a node has one of these names. A table of angles is looked
/// up too, and a Fourier transform is a matmul, but neither is a layer.
bool comes_from(Value x, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(x.node().origins, [&](const auto& origin) {
    std::string_view op = origin->op;
    op.remove_prefix(std::min(op.find_first_not_of(".:", op.find_first_of(".:")), op.size()));
    return std::ranges::count(names, op.substr(0, op.find('.'))) > 0;
  });
}

bool is_float_weight(Value x) {
  const Graph& graph = x.builder().graph();
  const NodeId id = x.id();
  const auto is_quantized = [&](NodeId each) { return graph[each].op.is_quantization(); };
  return x.is_constant() && x.rank() == 2 && is_float(x.dtype()) && x.dtype() != DType::Float64 &&
         element_count(x.shape()).value() >= kFewestElements &&
         std::ranges::none_of(ancestors(graph, {&id, 1}), is_quantized);
}

class Quantizer {
 public:
  explicit Quantizer(const CompileOptions& options)
      : wants_nibbles_(options.quantize == "int4"), is_for_xnnpack_(options.backend == "xnnpack") {}

  QuantizationReport report() const { return report_; }
  int64_t kept_at_8_bits() const { return kept_at_8_bits_; }

  Rewritten operator()(Value x) {
    if (x.is_constant()) return std::nullopt;
    Values in = x.operands();
    if (x.node().op == prim::Gather{0, false} && in.size() == 2 && is_float_weight(in[0]) &&
        comes_from(x, {"embedding"})) {
      const Rewritten table = quantized(in[0], {0, 1});
      return table ? Rewritten(cast(gather(*table, 0, {in[1]}), x.dtype())) : std::nullopt;
    }
    if (x.as<prim::MatMul>() == nullptr || x.dtype() != DType::Float32 || !is_float_weight(in[1]) ||
        !comes_from(x, {"linear", "addmm", "mm", "bmm", "matmul", "FullyConnected"}))
      return std::nullopt;
    const Rewritten rows = quantized(in[1], {1, 0});
    if (!rows) return std::nullopt;
    // XNNPACK has no matmul of floats with weights in groups.
    if (is_for_xnnpack_ && rows->operand(0).as<prim::Unpack>() != nullptr)
      in[0] = x.builder().add(prim::FakeQuantize{1, UINT8_MAX, FLT_MIN}, {in[0]});
    return matmul(in[0], transpose(*rows, 0, 1));
  }

 private:
  /// Each writer then finds the bytes as it stores them.
  prim::Unpack packing() const { return {4, !is_for_xnnpack_}; }

  std::optional<RoundedWeights> round(const Tensor& stored) {
    Tensor matrix = contiguous(stored);
    if (matrix.dtype() != DType::Float32)
      matrix = narrow(widen<float>(matrix), DType::Float32, matrix.shape());
    const std::span weights(static_cast<const float*>(matrix.data()), matrix.element_count());
    if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); }))
      return std::nullopt;
    const bool has_groups = wants_nibbles_ && matrix.shape()[1] % kGroupColumns == 0;
    kept_at_8_bits_ += wants_nibbles_ && !has_groups ? 1 : 0;
    RoundedWeights rounded =
        has_groups ? round_to_nibbles(matrix, packing(), pool_) : round_to_bytes(matrix, pool_);
    // A file stores equal weights once, as when two archives hold the same layer.
    if (!counted_.insert(std::hash<std::string_view>()(bytes_of(matrix))).second) return rounded;
    ++report_.weights;
    report_.bytes_before += stored.byte_count();
    report_.bytes_after += rounded.integers.byte_count() + rounded.scales.byte_count();
    return rounded;
  }

  /// `order` puts the weight's channels in rows, as they are in the result.
  Rewritten quantized(Value weight, const Dims& order) {
    Builder& builder = weight.builder();
    if (weight.as<prim::Cast>() != nullptr && is_float(weight.operand(0).dtype()))
      weight = weight.operand(0);
    const Tensor whole = evaluate_constant(builder.graph(), weight.id());
    const Tensor stored = view_of(whole, Layout::of(whole).permute(order));
    // Layers that share a weight share its integers too.
    const std::string key =
        weight.as<prim::Constant>() != nullptr
            ? fmt::format("{} {} {}", stored.data(), describe(stored), to_string(stored.strides()))
            : constant_key(builder.graph(), weight.id()).text + to_string(order);
    const auto [entry, is_new] = known_.try_emplace(key);
    if (is_new) entry->second = round(stored);
    release_sources(builder.graph(), weight.id());
    if (!entry->second) return std::nullopt;

    Value integers = builder.constant(entry->second->integers);
    if (integers.dtype() == DType::UInt8) integers = builder.add(packing(), {integers});
    return dequantize(integers, {cast(builder.constant(entry->second->scales), DType::Float32),
                                 per_tensor_quant(integers, {1, 0}).zero_point});
  }

  bool wants_nibbles_;
  bool is_for_xnnpack_;
  ThreadPool pool_{available_cores()};
  std::unordered_map<std::string, std::optional<RoundedWeights>> known_;
  std::unordered_set<size_t> counted_;
  QuantizationReport report_;
  int64_t kept_at_8_bits_ = 0;
};

std::vector<Tensor> outputs_of(const Method& method, const std::vector<Tensor>& inputs) {
  const std::vector<TensorView> views(inputs.begin(), inputs.end());
  return Session(Program(std::make_shared<Model>(Model{{method}})), {.device = "cpu"}).run(views);
}

/// Nothing unless the method takes its example inputs, and gives the same floats for them each
/// time.
std::optional<double> relative_error(const Method& exact, const Method& rounded) {
  const auto is_random = [](const Node& node) { return node.op.is<prim::Random>(); };
  if (std::ranges::any_of(exact.graph.nodes, is_random)) return std::nullopt;
  const auto inputs =
      exact.interface.example_inputs ? exact.interface.example_inputs() : std::nullopt;
  if (!inputs || inputs->size() != exact.interface.parameters.size()) return std::nullopt;
  std::vector<Tensor> wanted;
  try {
    wanted = outputs_of(exact, *inputs);
  } catch (const Error&) {
    return std::nullopt;
  }
  const std::vector<Tensor> got = outputs_of(rounded, *inputs);
  std::optional<double> worst;
  for (size_t output = 0; output < wanted.size(); ++output) {
    if (!is_float(wanted[output].dtype()) || got[output].shape() != wanted[output].shape())
      continue;
    const std::vector<double> a = widen<double>(wanted[output]);
    const std::vector<double> b = widen<double>(got[output]);
    double error = 0;
    double size = 0;
    for (size_t k = 0; k < a.size(); ++k) {
      if (!std::isfinite(a[k])) continue;
      error += (a[k] - b[k]) * (a[k] - b[k]);
      size += a[k] * a[k];
    }
    if (size > 0) worst = std::max(std::sqrt(error / size), worst.value_or(0));
  }
  return worst;
}

}  // namespace

void check_quantization(const CompileOptions& options) {
  if (options.quantize.empty() || options.quantize == "int8" || options.quantize == "int4") return;
  fail(ErrorKind::InvalidArgument, "weights can be quantized to int8 or int4, and not to '{}'",
       options.quantize);
}

QuantizationReport quantize_weights(std::vector<Method>& methods, const CompileOptions& options,
                                    std::vector<std::string>& warnings) {
  Quantizer quantizer(options);
  // The originals stay until the end, since weights are known by their addresses.
  const std::vector<Method> exact = methods;
  for (Method& method : methods) {
    method.graph = optimize(rewrite(std::move(method.graph),
                                    [&](Value x, const Uses& /*uses*/) { return quantizer(x); }));
  }
  QuantizationReport report = quantizer.report();
  if (report.weights == 0) {
    warnings.emplace_back(
        "nothing was quantized: no linear layer or embedding has a float weight of 1024 elements "
        "or more");
    return report;
  }
  if (options.backend == "vulkan" || options.backend == "openvino") {
    warnings.push_back(
        fmt::format("the {} backend stores the weights that it takes as floats, so quantizing "
                    "those saves nothing",
                    options.backend));
  }
  if (const int64_t count = quantizer.kept_at_8_bits(); count > 0) {
    warnings.push_back(
        fmt::format("the rows of {} of the weights are no multiple of {} long, so those are int8",
                    count, kGroupColumns));
  }
  for (size_t k = 0; k < methods.size(); ++k) {
    if (const std::optional<double> error = relative_error(exact[k], methods[k]))
      report.output_error = std::max(*error, report.output_error.value_or(0));
  }
  return report;
}

}  // namespace taper

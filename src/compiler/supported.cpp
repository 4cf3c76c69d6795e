// Finds out which backends and devices take each operator, by asking them about a trial call.
#include <algorithm>

#include <random>

#include "aten/operator.h"
#include "base/check.h"
#include "emit/delegates/openvino/openvino.h"
#include "emit/delegates/vulkan/vulkan.h"
#include "emit/delegates/xnnpack/xnnpack.h"
#include "emit/emit.h"
#include "engines/cpu/cpu_engine.h"
#include "openvino/translate/support.h"
#include "taper/compiler.h"

#if TAPER_WITH_VULKAN
#include "engines/vulkan/support.h"
#include "passes/composites.h"
#endif

namespace taper {
namespace {

using aten::Argument;

constexpr uint32_t kTrials = 1000;

/// Signatures do not say what values are valid, so trials go through likely ones, in a fixed order.
class Trial {
 public:
  Trial(Builder& builder, uint32_t number)
      : builder_(builder),
        generator_(number + 1),
        rank_(kRanks.at(number % kRanks.size())),
        dtype_(number < kTrials * 3 / 4 ? DType::Float32 : DType::Int64) {}

  Argument argument(const aten::Formal& formal) {
    const std::string& type = formal.type;
    if (formal.default_value && pick(4) > 0) return aten::default_argument(formal);
    if (type.ends_with('?') && pick(3) > 0) return {};
    if (type.find('[') == std::string::npos) return single(formal);
    if (formal.name == "dims" && pick(2) == 0) return axes();
    const int64_t length = formal.list_length() > 0 ? formal.list_length() : 1 + pick(4);
    const Argument item = single(formal);
    return {std::vector<Argument>(length, item)};
  }

 private:
  static constexpr std::array<int64_t, 5> kRanks = {2, 4, 1, 3, 5};

  int64_t pick(int64_t count) { return static_cast<int64_t>(generator_() / 16 % count); }

  Argument axes() const {
    std::vector<Argument> all(rank_);
    for (int64_t axis = 0; axis < rank_; ++axis) all[axis] = {Size(axis)};
    return {all};
  }

  Argument single(const aten::Formal& formal) {
    const std::string& type = formal.type;
    if (type.starts_with("Tensor")) return {tensor(formal.name)};
    if (type.starts_with("bool") || type.starts_with("SymBool")) return {pick(2) == 0};
    if (type.starts_with("float")) return {1.0};
    if (type.starts_with("ScalarType")) return {DType::Int32};
    if (type.starts_with("str")) {
      constexpr std::array kWords = {"sum", "same", "constant", "ij", "floor", "fro"};
      return {std::string(kWords.at(pick(kWords.size())))};
    }
    return {Size(pick(3))};
  }

  Value tensor(std::string_view name) {
    const bool is_first = builder_.graph().inputs.empty();
    const auto mentions = [&](std::string_view word) {
      return name.find(word) != std::string_view::npos;
    };
    DType dtype = dtype_;
    if (mentions("ind") || mentions("offsets") || mentions("repeats") || mentions("sorter") ||
        (mentions("target") && pick(2) == 0))
      dtype = DType::Int64;
    if (mentions("mask") || mentions("condition")) dtype = DType::Bool;
    const int64_t rank = is_first || pick(2) == 0 ? rank_ : pick(3);
    return builder_.input({dtype, Shape(mentions("bias") ? 1 : rank, size_)});
  }

  Builder& builder_;
  std::minstd_rand generator_;
  int64_t rank_;
  DType dtype_;
  int64_t size_ = std::array{2, 2, 3, 4, 1}.at(pick(5));
};

/// Nothing if no trial is valid.
std::optional<Graph> trial_graph(const aten::Operator& op) {
  for (uint32_t number = 0; number < kTrials; ++number) {
    Builder builder;
    Trial trial(builder, number);
    try {
      std::vector<Argument> arguments;
      for (const aten::Formal& formal : op.signature().formals)
        arguments.push_back(trial.argument(formal));
      const Values results = op.apply(builder, arguments);
      // An empty result needs no kernel, and so would show nothing.
      const auto is_empty = [](Value result) { return element_count(result.shape()) == 0; };
      if (results.empty() || !is_empty(results[0])) return builder.finish(results);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

/// Whether `takes` holds for each node that computes a tensor, in bodies too.
bool takes_all(const Graph& graph, const std::function<bool(const Graph&, NodeId)>& takes) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    for (const prim::Body& body : node.op.bodies()) {
      if (!takes_all(*body, takes)) return false;
    }
    const bool computes = !node.is_constant && !node.op.is_effect() && node.op.bodies().empty() &&
                          !node.op.is<prim::Input, prim::Result>();
    if (computes && !takes(graph, id)) return false;
  }
  return true;
}

}  // namespace

std::vector<OperatorSupport> supported_operators() {
  // The answer is the build's, whatever devices this machine has.
  using Refusal = std::function<std::string(const Graph&, NodeId)>;
  const std::unique_ptr<Engine> cpu = make_cpu_engine(1);
  std::map<std::string, Refusal> refusals;
  refusals["cpu"] = [&](const Graph& graph, NodeId id) { return cpu->why_unsupported(graph, id); };
  const emit::xnnpack::Backend xnnpack;
  const emit::vulkan::Backend vulkan;
  std::map<std::string, const emit::Delegator*> delegates;
  delegates["xnnpack"] = &xnnpack;
  delegates["vulkan"] = &vulkan;
  std::vector<std::string> backends = {"portable", "xnnpack", "vulkan"};
  std::vector<std::string> devices = {"cpu"};
#if TAPER_WITH_VULKAN
  refusals[devices.emplace_back("vulkan")] = [](const Graph& graph, NodeId id) {
    return vulkan::why_unsupported(graph, id, vulkan::Traits{});
  };
#endif
#if TAPER_WITH_OPENVINO
  const openvino::Backend openvino;
  delegates[backends.emplace_back("openvino")] = &openvino;
  refusals[devices.emplace_back("openvino")] = openvino::why_unsupported;
#endif
  devices.emplace_back("reference");

  std::vector<OperatorSupport> all;
  for (const auto& [name, rule] : aten::rule_table().all()) {
    const std::optional<aten::Operator> op = aten::Operator::find(name);
    if (!op) continue;
    const std::string_view space = name.find("::") == std::string_view::npos ? "aten::" : "";
    OperatorSupport& support =
        all.emplace_back(OperatorSupport{fmt::format("{}{}", space, name), backends, devices});

    const std::optional<Graph> graph = trial_graph(*op);
    if (!graph) continue;
    support.was_tried = true;
    if (!takes_all(emit::lower(*graph), emit::is_in_executorch))
      std::erase(support.backends, "portable");
    for (const auto& backend : delegates) {
      const auto is_delegated = [&](const Graph& whole, NodeId id) {
        return backend.second->why_unsupported(whole, id).empty();
      };
      if (!takes_all(emit::lower(*graph, backend.second), is_delegated))
        std::erase(support.backends, backend.first);
    }
    for (const auto& device : refusals) {
      const auto runs = [&](const Graph& whole, NodeId id) {
        return device.second(whole, id).empty();
      };
      const FusedKernels kernels = device.first == "cpu" ? FusedKernels::Yes : FusedKernels::No;
      if (!takes_all(resolve_composites(*graph, kernels), runs))
        std::erase(support.devices, device.first);
    }
  }

  std::ranges::sort(all, {}, &OperatorSupport::name);
  return all;
}

}  // namespace taper

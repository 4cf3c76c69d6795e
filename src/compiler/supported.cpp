// Finds out which backends and devices take each operator, by asking them about a trial call.
#include <algorithm>
#include <map>
#include <random>

#include "aten/operator.h"
#include "backends/portable/portable.h"
#include "base/check.h"
#include "runtime/devices.h"
#include "taper/compiler.h"

namespace taper {
namespace {

using aten::Argument;

/// Signatures do not say what values are valid, so trials go through likely ones, in a fixed order.
class Trial {
 public:
  Trial(Builder& builder, uint32_t number)
      : builder_(builder), generator_(number + 1), rank_(kRanks.at(number % kRanks.size())) {}

  Argument argument(const aten::Formal& formal) {
    const std::string& type = formal.type;
    if (formal.default_value && pick(4) > 0) return aten::default_argument(formal);
    if (type.ends_with('?') && pick(3) > 0) return {};
    if (type.find('[') == std::string::npos) return single(formal);
    const int64_t length = formal.list_length() > 0 ? formal.list_length() : 1 + pick(4);
    const Argument item = single(formal);
    return {std::vector<Argument>(length, item)};
  }

 private:
  static constexpr std::array<int64_t, 5> kRanks = {2, 4, 1, 3, 5};

  int64_t pick(int64_t count) { return static_cast<int64_t>(generator_() / 16 % count); }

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
    const auto mentions = [&](std::string_view word) { return name.find(word) != name.npos; };
    DType dtype = is_first && pick(8) == 0 ? DType::Int64 : DType::Float32;
    if (!is_first) dtype = builder_.graph().input_type(0).dtype;
    if (mentions("ind") || mentions("offsets") || mentions("repeats") || mentions("sorter"))
      dtype = DType::Int64;
    if (mentions("mask") || mentions("condition")) dtype = DType::Bool;
    const int64_t rank = is_first || pick(2) == 0 ? rank_ : pick(3);
    return builder_.input({dtype, Shape(mentions("bias") ? 1 : rank, 2)});
  }

  Builder& builder_;
  std::minstd_rand generator_;
  int64_t rank_;
};

/// Nothing if no trial is valid.
std::optional<Graph> trial_graph(const aten::Operator& op) {
  constexpr uint32_t kTrials = 300;
  for (uint32_t number = 0; number < kTrials; ++number) {
    Builder builder;
    Trial trial(builder, number);
    try {
      std::vector<Argument> arguments;
      for (const aten::Formal& formal : op.signature().formals)
        arguments.push_back(trial.argument(formal));
      return builder.finish(op.apply(builder, arguments));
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

void remove(std::vector<std::string>& names, std::string_view name) { std::erase(names, name); }

}  // namespace

std::vector<OperatorSupport> supported_operators() {
  std::vector<std::string> device_names;
  std::vector<std::unique_ptr<Engine>> engines;
  for (const DeviceInfo& device : devices()) {
    device_names.push_back(device.name);
    engines.push_back(std::move(open_engines(device.name, 1)[0]));
  }

  std::map<std::string, OperatorSupport> by_name;
  for (const auto& [overload, rule] : aten::rule_table().all()) {
    const std::optional<aten::Operator> op = aten::Operator::find(overload);
    if (!op) continue;
    const std::string_view base = op->signature().base_name();
    const std::string name =
        fmt::format("{}{}", base.find("::") == base.npos ? "aten::" : "", base);
    OperatorSupport& support =
        by_name.try_emplace(name, OperatorSupport{name, {}, {"portable"}, device_names})
            .first->second;
    support.overloads.emplace_back(overload == base ? "default" : overload.substr(base.size() + 1));

    const std::optional<Graph> graph = trial_graph(*op);
    if (!graph) continue;
    support.was_tried = true;
    if (!takes_all(portable::lower(*graph), portable::is_in_stock))
      remove(support.backends, "portable");
    for (size_t k = 0; k < engines.size(); ++k) {
      const auto runs = [&](const Graph& whole, NodeId id) {
        return engines[k]->refusal(whole, id).empty();
      };
      if (!takes_all(*graph, runs)) remove(support.devices, device_names[k]);
    }
  }

  std::vector<OperatorSupport> all;
  all.reserve(by_name.size());
  for (auto& [name, support] : by_name) all.push_back(std::move(support));
  return all;
}

}  // namespace taper

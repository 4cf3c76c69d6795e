// Makes a node of each call in a method's listing that gives tensors. Branches and loops appear as
// their instructions do, one after another.
#include "emit/etrecord/etrecord.h"

#include <algorithm>

#include "base/check.h"
#include "base/overloaded.h"
#include "emit/etrecord/edge_graph.h"
#include "formats/vulkan.h"
#include "formats/zip/archive.h"
#include "import/pte/operators.h"
#include "listing/pte/method.h"

namespace taper::etrecord {
namespace {

using listing::Node;

/// Nothing for an operator that is not PyTorch's, such as XNNPACK's.
std::optional<aten::Signature> signature_of(const Node& call) {
  if (call.debug_handle >= 0) {
    const std::optional<aten::Operator> op = find_vulkan_operator(call.op);
    return op ? std::optional(op->signature()) : std::nullopt;
  }
  // As in ExecuTorch's records. The two take the same arguments.
  const std::string name = call.op == pte::kViewOperator ? "aten::view_copy.out" : call.op;
  const std::optional<aten::Operator> op = find_kernel_operator(name);
  if (!op) return std::nullopt;
  return name.starts_with("aten::") ? op->signature() : op->functional();
}

TensorMeta meta_of(const listing::Result& tensor) {
  return {tensor.dtype_code.value(), tensor.largest};
}

class MethodRecorder {
 public:
  /// The instructions before `first` are no part of the model.
  MethodRecorder(const pte::Plan& plan, const listing::Graph& method, int64_t first)
      : plan_(plan), method_(method), first_(first) {}

  /// The record's entries, by name.
  std::vector<std::pair<std::string, Json>> record() {
    results_.reserve(method_.nodes.size());
    for (const Node& node : method_.nodes) results_.push_back(add(node));
    const auto by_method = [&](const Json& map) { return Json{{method_.name, map}}; };
    for (const auto& [instruction, delegate] : delegates_) note_delegate(instruction, delegate);
    return {{"edge_dialect_exported_program/" + method_.name, graph_.finish(outputs_)},
            {"debug_handle_map", by_method(handles_)},
            {"delegate_map", by_method(delegate_map_)},
            {"instruction_id_to_num_outs_map", by_method(output_counts_)}};
  }

 private:
  struct Delegate {
    std::string backend;
    size_t outputs;
    std::map<int64_t, Dims> handles = {};  ///< The record's, for each of the delegate's own.
  };

  Json read(const listing::Argument& argument) {
    const Overloaded readers{
        [](std::monostate) { return none(); },
        [](const auto& plain) { return literal(plain); },
        [](listing::Argument::DTypeCode dtype) { return scalar_type(dtype.code); },
        [&](listing::Edge edge) { return results_[edge.node][edge.result]; },
        [&](const listing::Result& tensor) {
          return graph_.add_tensor_input("empty", meta_of(tensor));
        },
        [&](const std::vector<listing::Argument>& items) {
          std::vector<Json> members;
          members.reserve(items.size());
          for (const listing::Argument& item : items) members.push_back(read(item));
          return list_of(members);
        },
    };
    return std::visit(readers, argument.value);
  }

  /// Returns what stands for each of its results.
  std::vector<Json> add(const Node& node) {
    const bool gives_tensor = !node.results.empty() && node.results[0].dtype_code;
    switch (node.kind) {
      case Node::Input:
      case Node::Constant:
      case Node::State:
        return {gives_tensor ? graph_.add_tensor_input(node.name, meta_of(node.results[0]))
                             : read(node.argument_values[0])};
      case Node::Output:
        if (gives_tensor) outputs_.push_back(read(node.argument_values[0]));
        return {};
      case Node::Delegate: add_delegate(node); return {};
      case Node::Call: return add_call(node);
      default:  // Of the others, only a move has a result.
        return node.results.empty() ? std::vector<Json>()
                                    : std::vector{read(node.argument_values[0])};
    }
  }

  void add_delegate(const Node& node) {
    if (!node.results.empty()) unsupported("an ETRecord cannot show the delegate {}", node.op);
    const size_t arguments = plan_.instructions[node.instruction].arguments.size();
    delegates_.emplace(node.instruction, Delegate{node.op, arguments - node.arguments.size()});
  }

  std::vector<Json> add_call(const Node& node) {
    if (node.instruction < first_) return {};
    Dims* inner = node.debug_handle < 0
                      ? nullptr
                      : &delegates_.at(node.instruction).handles[node.debug_handle];
    if (node.op == vk::kPrepack) return {read(node.argument_values[0])};
    EdgeCall call{.called = signature_of(node), .origins = node.origins, .kernel = node.op};
    for (size_t k = 0; k < node.arguments.size(); ++k)
      call.arguments.emplace_back(node.arguments[k].name, read(node.argument_values[k]));
    for (const listing::Result& result : node.results) {
      if (result.dtype_code) call.results.push_back(meta_of(result));
    }
    EdgeGraph::Added added{};
    if (!call.results.empty()) {
      added = graph_.add_call(call);
      if (inner != nullptr) inner->push_back(added.debug_handle);
      if (inner == nullptr) handles_[std::to_string(node.instruction)] = added.debug_handle;
    }
    std::vector<Json> results;
    results.reserve(node.results.size());
    for (size_t next = 0; const listing::Result& result : node.results)
      results.push_back(result.dtype_code ? added.results[next++] : graph_.add_number_input());
    return results;
  }

  void note_delegate(int64_t instruction, const Delegate& delegate) {
    // The Inspector takes the last key that is a substring of an event's, so all are there, in
    // ascending order.
    Json map = Json::object();
    Dims all;
    for (const auto& [id, handles] : delegate.handles) {
      map[std::to_string(id)] = handles;
      all.insert(all.end(), handles.begin(), handles.end());
    }
    const std::string key = std::to_string(instruction);
    handles_[key] = all;
    delegate_map_[key] = {{"name", delegate.backend}, {"delegate_map", map}};
    output_counts_[key] = delegate.outputs;
  }

  const pte::Plan& plan_;
  const listing::Graph& method_;
  int64_t first_;
  EdgeGraph graph_;
  std::vector<std::vector<Json>> results_;  ///< For each node so far.
  std::vector<Json> outputs_;
  // By instruction.
  std::map<int64_t, Delegate> delegates_;
  Json handles_ = Json::object();
  Json delegate_map_ = Json::object();
  Json output_counts_ = Json::object();
};

}  // namespace

void write(const Bytes& program, const SourceInfo& sources, AtomicFile& file) {
  const pte::Program stored = pte::read(program);
  require(!stored.plans.empty(), "it has no method");
  const auto forward = std::ranges::find(stored.plans, "forward", &pte::Plan::name);
  const pte::Plan& plan = forward != stored.plans.end() ? *forward : stored.plans[0];
  const MethodSource& source = sources.at(plan.name);
  listing::Ledger ledger(program);
  const listing::Graph method = listing::list_method(stored, {}, plan, source, ledger);

  // ExecuTorch only looks for this entry, and takes any that it does not know for a graph.
  std::map<std::string, std::string> contents = {
      {"ETRECORD_V0", fmt::format("{:016x}", listing::hash_of_program(program))}};
  for (const auto& [name, json] : MethodRecorder(plan, method, source.prologue_length).record())
    contents[name] = json.dump(-1, ' ', true, Json::error_handler_t::replace);
  // These must exist, and would be pickles.
  for (const char* companion : {"state_dict", "constants", "example_inputs"})
    contents[fmt::format("edge_dialect_exported_program/{}_{}", plan.name, companion)] = "";

  std::vector<ZipEntry> entries;
  entries.reserve(contents.size());
  for (const auto& [name, content] : contents) entries.push_back({name, {content}});
  file.close();
  if (!write_zip(file.temporary_path(), entries))
    fail_with_errno("write", file.temporary_path().native());
}

}  // namespace taper::etrecord

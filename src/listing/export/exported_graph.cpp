#include "listing/export/exported_graph.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "aten/signature.h"
#include "base/check.h"
#include "listing/export/recorded_types.h"
#include "listing/graph_editor.h"

namespace taper::listing {
namespace {

using pt2::Json;
using pt2::Tagged;
using pt2::text_of;
using simdjson::dom::array;

/// A record of a lowered graph holds each delegate's whole payload as a string.
constexpr size_t kLongestText = 1000;

/// An argument that is no list.
struct Leaf {
  std::string_view tag;
  Json value;

  /// The name of the tensor or number that it refers to, or "".
  std::string_view name() const {
    if (tag == "as_name") return value;
    return tag != "as_graph" && value["name"].is_string() ? text_of(value["name"]) : "";
  }
};

/// Takes off the unions around a value, of which the innermost says what it is.
Leaf unwrap(Leaf wrapped) {
  simdjson::dom::object fields;
  while (wrapped.value.get(fields) == simdjson::SUCCESS && fields.size() == 1 &&
         fields.begin().key().starts_with("as_"))
    wrapped = {fields.begin().key(), fields.begin().value()};
  return wrapped;
}

bool is_list(const Leaf& leaf) { return leaf.value.is_array() && leaf.tag != "as_none"; }

std::vector<Leaf> leaves_of(Json argument, std::string_view tag = "") {
  const Leaf leaf = unwrap({tag, argument});
  if (!is_list(leaf)) return {leaf};
  std::vector<Leaf> leaves;
  for (const Json item : array(leaf.value))
    std::ranges::copy(leaves_of(item, leaf.tag), std::back_inserter(leaves));
  return leaves;
}

Operand spell_literal(const Leaf& leaf) {
  constexpr std::array kFormats = {"unknown", "contiguous_format", "channels_last",
                                   "channels_last_3d", "preserve_format"};
  constexpr int64_t kStrided = 7;
  const auto& [tag, value] = leaf;
  if (tag == "as_none") return none();
  if (tag == "as_scalar_type") return {exported_element_type(value).name};
  if (tag == "as_device") return {std::string(text_of(value["type"]))};
  if (tag == "as_graph") return {std::string(text_of(value["name"]))};
  if (tag == "as_layout" && int64_t(value) == kStrided) return {"strided"};
  if (tag == "as_memory_format" && uint64_t(value) < kFormats.size())
    return {kFormats.at(uint64_t(value))};
  if (value.is_bool()) return literal(bool(value));
  if (value.is_int64()) return literal(int64_t(value));
  if (value.is_number()) return literal(double(value));
  if (!value.is_string()) return {simdjson::minify(value)};
  const std::string text(text_of(value));
  if (text.size() > kLongestText) return {fmt::format("{} bytes of text", text.size())};
  // A float that is not finite is stored as its name.
  return tag.starts_with("as_float") ? Operand{text} : literal(text);
}

std::string_view operator_of(Json node) {
  constexpr std::string_view kEdge = "executorch.exir.dialects.edge.ops.";
  // In our records, an ATen operator stands in for each of a delegate's own.
  std::string_view kernel;
  if (node["metadata"]["kernel"].get(kernel) == simdjson::SUCCESS && !kernel.starts_with("aten.") &&
      kernel.find("::") == std::string_view::npos)
    return kernel;
  const std::string_view target = pt2::target_of(node);
  return target.substr(target.starts_with(kEdge) ? kEdge.size() : 0);
}

/// Empty if the operator is unknown.
std::vector<aten::Formal> formals_of(std::string_view op) {
  constexpr std::string_view kDefault = ".default";
  if (op.ends_with(kDefault)) op.remove_suffix(kDefault.size());
  const std::string_view space = op.substr(0, op.find('.'));
  const std::string_view rest = op.substr(std::min(space.size() + 1, op.size()));
  const std::optional<aten::Signature> signature = aten::find_signature(
      space == "aten" ? std::string(rest) : fmt::format("{}::{}", space, rest));
  return signature ? signature->formals : std::vector<aten::Formal>();
}

/// What a name in a graph stands for.
struct Binding {
  Operand operand;
  /// The stored tensor that it is, or is a view of. Else -1.
  Index stored = -1;
};

/// A graph or a body, each of which has names of its own.
struct Scope {
  Scope(Json stored, Index holder) : graph(stored), parent(holder) {
    for (const auto [name, meta] : simdjson::dom::object(graph["tensor_values"]))
      tensors.emplace(name, meta);
  }

  Binding read(const Leaf& leaf) const {
    if (leaf.name().empty()) return {spell_literal(leaf)};
    const auto found = bindings.find(leaf.name());
    require(found != bindings.end(), "'{}' is used before it is made", leaf.name());
    return found->second;
  }

  Operand spell(Json argument, std::string_view tag = "") const {
    const Leaf leaf = unwrap({tag, argument});
    if (!is_list(leaf)) return read(leaf).operand;
    return list_of(array(leaf.value), [&](Json item) { return spell(item, leaf.tag); });
  }

  Json graph;
  Index parent;
  std::unordered_map<std::string_view, Json> tensors;
  std::unordered_map<std::string_view, Binding> bindings;
};

class ExportedLister {
 public:
  ExportedLister(Json program, const Weights& weights, const pt2::Members& dim_names,
                 ExportedGraph& listed)
      : module_(program["graph_module"]),
        weights_(weights),
        listed_(listed),
        graph_(listed.graph),
        types_(program, dim_names) {}

  void list() {
    Scope scope(module_["graph"], -1);
    for (const Json spec : array(module_["signature"]["input_specs"]))
      add_input(Tagged(spec), scope);
    add_calls(scope);
    for (int64_t count = 0; const Json spec : array(module_["signature"]["output_specs"]))
      add_output(Tagged(spec), scope, count);
    listed_.graph.symbols = list_symbols(types_.symbols());
  }

 private:
  Result type_of(const Leaf& leaf, const Scope& scope) {
    if (const auto found = scope.tensors.find(leaf.name()); found != scope.tensors.end())
      return types_.of(found->second);
    for (const char* type : {"bool", "float"}) {
      if (leaf.tag == fmt::format("as_{}", type) ||
          scope.graph[fmt::format("sym_{}_values", type)][leaf.name()].error() == simdjson::SUCCESS)
        return {type};
    }
    if (leaf.tag == "as_name" || leaf.tag == "as_int") return {"int"};
    return {leaf.tag == "as_none" ? "None" : (leaf.tag == "as_string" ? "str" : "object")};
  }

  /// The qualified name of the parameter, buffer, constant or input that a spec is about, or "".
  static std::string subject_of(const Tagged& spec) {
    for (const auto [key, value] : simdjson::dom::object(spec.value)) {
      if (key.ends_with("name")) return std::string(text_of(value));
    }
    return "";
  }

  void add_input(const Tagged& spec, Scope& scope) {
    const bool is_baked = spec.tag == "constant_input";
    const Leaf leaf = unwrap({"", spec.value[is_baked ? "value" : "arg"]});
    const std::string subject = subject_of(spec);
    const bool is_stored = !is_baked && !subject.empty();
    if (subject.empty() && leaf.name().empty()) return;
    Node node{.kind = is_stored ? Node::Constant : Node::Input,
              .name = subject.empty() ? std::string(leaf.name()) : subject,
              .results = {type_of(leaf, scope)}};
    if (is_baked) take(node, "value", spell_literal(leaf));
    if (is_stored) {
      node.metadata.push_back({"role", std::string(spec.tag)});
      if (const auto found = weights_.tensors.find(subject); found != weights_.tensors.end())
        node.results[0].data = found->second.tensor;
      if (!weights_.obstacle.empty()) node.metadata.push_back({"unreadable", weights_.obstacle});
    }
    const Index added = graph_.add(std::move(node));
    if (is_stored) stored_[subject] = added;
    scope.bindings[leaf.name()] = {graph_.refer_to({{added}}), is_stored ? added : -1};
  }

  /// A functional graph lists its mutations as outputs.
  void add_output(const Tagged& spec, const Scope& scope, int64_t& count) {
    const Leaf leaf = unwrap({"", spec.value["arg"]});
    const std::string subject = subject_of(spec);
    const bool is_mutation = spec.tag.ends_with("_mutation");
    Node node{.kind = Node::Output,
              .name = is_mutation ? "new_" + subject : fmt::format("output{}", count++),
              .results = {type_of(leaf, scope)}};
    take(node, "value", scope.spell(spec.value["arg"]));
    if (is_mutation && stored_.contains(subject)) {
      graph_[stored_[subject]].kind = Node::State;
      for (const Edge& source : node.operands) {
        if (source.node != stored_[subject]) graph_[source.node].writes.push_back(stored_[subject]);
      }
    }
    graph_.add(std::move(node));
  }

  void add_calls(Scope& scope) {
    for (const Json stored : array(scope.graph["nodes"])) {
      const std::vector<Leaf> outputs = leaves_of(stored["outputs"]);
      Node node = start_node(stored, outputs, scope);
      const bool has_bodies = takes_graph(stored);
      const Index viewed = has_bodies ? -1 : take_arguments(node, stored, scope);
      if (has_bodies) node = add_bodies(std::move(node), stored, scope);
      for (const Leaf& output : outputs) {
        if (!output.name().empty()) node.results.push_back(type_of(output, scope));
      }
      const Index added =
          has_bodies ? graph_.add(std::move(node)) : add_call(std::move(node), stored);
      for (int64_t k = 0; const Leaf& output : outputs) {
        if (!output.name().empty())
          scope.bindings[output.name()] = {graph_.refer_to({{added, k++}}), viewed};
      }
    }
  }

  static bool takes_graph(Json stored) {
    for (const Json input : array(stored["inputs"])) {
      if (Tagged(input["arg"]).tag == "as_graph") return true;
    }
    return false;
  }

  static Node start_node(Json stored, const std::vector<Leaf>& outputs, const Scope& scope) {
    const std::string_view op = operator_of(stored);
    // PyTorch 2.8 names only the results.
    std::string_view name = outputs.empty() ? "" : outputs[0].name();
    if (stored["name"].is_string()) name = stored["name"];
    Node node{.kind = op.ends_with("executorch_call_delegate") ? Node::Delegate : Node::Call,
              .name = std::string(name.empty() ? base_name(op) : name),
              .op = std::string(op),
              .origins = pt2::origins_of(stored),
              .parent = scope.parent};
    for (const char* key : {"debug_handle", "kernel", "torch_fn", "stack_trace"}) {
      if (stored["metadata"][key].is_string())
        node.metadata.push_back({key, std::string(text_of(stored["metadata"][key]))});
    }
    return node;
  }

  Index add_call(Node node, Json stored) {
    const Index added = listed_.calls.emplace_back(graph_.add(std::move(node)));
    std::string_view text;
    int64_t handle = 0;
    if (stored["metadata"]["debug_handle"].get(text) == simdjson::SUCCESS &&
        std::from_chars(text.begin(), text.end(), handle).ec == std::errc())
      listed_.by_debug_handle[handle].push_back(added);
    return added;
  }

  static std::string name_of(Json input, size_t position) {
    const std::string_view name = input["name"];
    return name.empty() ? std::to_string(position) : std::string(name);
  }

  /// A stored tensor that it writes is state. Returns the one that its result is a view of, or -1.
  Index take_arguments(Node& node, Json stored, const Scope& scope) {
    const std::vector<aten::Formal> formals = formals_of(node.op);
    Index viewed = -1;
    for (const Json input : array(stored["inputs"])) {
      take(node, name_of(input, node.arguments.size()), scope.spell(input["arg"]));
      const auto formal = std::ranges::find(formals, text_of(input["name"]), &aten::Formal::name);
      if (formal == formals.end() || !(formal->aliased || formal->written)) continue;
      for (const Leaf& leaf : leaves_of(input["arg"])) {
        viewed = scope.read(leaf).stored;
        if (!formal->written || viewed < 0) continue;
        graph_[viewed].kind = Node::State;
        node.writes.push_back(viewed);
      }
    }
    return viewed;
  }

  /// Returns the node that holds a body's calls. A region, such as that of `no_grad`, holds its
  /// own.
  Index add_body(Index holder, size_t position) {
    const Node& node = graph_[holder];
    if (base_name(node.op).starts_with("wrap")) return holder;
    std::string label =
        position == 0 && base_name(node.op).starts_with("while_loop") ? "condition" : "body";
    if (base_name(node.op) == "cond") label = position == 0 ? "if true" : "if false";
    return graph_.add({.kind = Node::Body,
                       .name = body_name(node.name, label),
                       .op = label,
                       .origins = node.origins,
                       .parent = holder});
  }

  /// Adds the operator and the nodes of its bodies. Returns the node for its results.
  Node add_bodies(Node holder, Json stored, const Scope& scope) {
    holder.kind = Node::Control;
    std::vector<Json> bodies;
    std::vector<Binding> operands;
    for (const Json input : array(stored["inputs"])) {
      holder.arguments.push_back(
          {name_of(input, holder.arguments.size()), scope.spell(input["arg"]).text});
      for (const Leaf& leaf : leaves_of(input["arg"])) {
        if (leaf.tag == "as_graph") {
          bodies.push_back(leaf.value);
        } else {
          operands.push_back(scope.read(leaf));
        }
      }
    }
    Node results{.kind = Node::Control,
                 .name = holder.name + "_results",
                 .op = "results",
                 .origins = holder.origins};
    const bool is_branch = holder.op == "higher_order.cond";
    if (is_branch && !operands.empty()) take(results, "condition", operands[0].operand);
    results.parent = add_call(std::move(holder), stored);

    for (size_t count = 0; const Json body : bodies) {
      Scope inner(body["graph"], add_body(results.parent, count++));
      const std::vector<Leaf> inputs = leaves_of(inner.graph["inputs"]);
      // A body takes the last operands. That of an associative scan takes the first ones twice.
      const int64_t skipped = std::ssize(operands) - std::ssize(inputs);
      for (int64_t k = 0; k < std::ssize(inputs); ++k) {
        const int64_t position = k + skipped >= 0 ? k + skipped : k;
        require(position < std::ssize(operands), "a body takes more arguments than it is given");
        inner.bindings[inputs[k].name()] = operands[position];
      }
      add_calls(inner);
      take(results, std::string(text_of(body["name"])), inner.spell(inner.graph["outputs"]));
    }
    return results;
  }

  Json module_;
  const Weights& weights_;
  ExportedGraph& listed_;
  GraphEditor graph_;
  RecordedTypes types_;
  std::map<std::string, Index> stored_;  ///< By qualified name.
};

}  // namespace

Weights Weights::from(const std::function<pt2::StoredTensors()>& read) try {
  return {read(), ""};
} catch (const Error& error) {
  return {{}, error.message()};
}

ExportedGraph list_exported(Json program, std::string name, const Weights& weights,
                            const pt2::Members& dim_names) {
  ExportedGraph listed{{std::move(name), {}}, {}, {}};
  ExportedLister(program, weights, dim_names, listed).list();
  return listed;
}

}  // namespace taper::listing

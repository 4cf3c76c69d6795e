#include "emit/etrecord/edge_graph.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <deque>

#include "base/check.h"
#include "base/layout.h"
#include "formats/pte.h"
#include "listing/spelling.h"

namespace taper::etrecord {
namespace {

using aten::Formal;
using aten::Signature;

Json tagged(const char* kind, Json value) { return {{kind, std::move(value)}}; }

bool is_tensor(const Json& argument) { return argument.contains("as_tensor"); }

/// The schema numbers the types from 1, and leaves out the quantized ones before bfloat16. It has
/// only some of those after that, so they appear as their bits.
int64_t schema_dtype(int64_t code) {
  if (code > pte::dtype_code(DType::BFloat16))
    code = static_cast<uint8_t>(pte::dtype_code(pte::dtype_from_code(code)));
  return code == pte::dtype_code(DType::BFloat16) ? 13 : code + 1;
}

Json sizes_of(const Dims& dims) {
  Json sizes = Json::array();
  for (const int64_t size : dims) sizes.push_back(literal(size));
  return sizes;
}

std::vector<std::string> input_types(const Signature& signature) {
  std::vector<std::string> types;
  for (const Formal& formal : signature.formals) {
    if (!formal.is_out() && !formal.is_storage_option() && formal.name != "dtype")
      types.push_back(formal.type);
  }
  return types;
}

/// The ATen operator that a node shows. ExecuTorch drops the metadata of any that it cannot look
/// up, so a backend's own operator appears as the one that it came from.
Signature shown_operator(const EdgeCall& call) {
  if (call.called && call.called->name.find("::") == std::string_view::npos) {
    for (const Signature& overload : aten::find_overloads(call.called->base_name())) {
      if (std::ranges::none_of(overload.formals, &Formal::is_out) &&
          input_types(overload) == input_types(*call.called))
        return overload;
    }
  }
  for (const auto& origin : call.origins) {
    std::string_view name = origin->op;
    if (!name.starts_with("aten.")) continue;
    name.remove_prefix(std::strlen("aten."));
    if (name.ends_with(".default")) name.remove_suffix(std::strlen(".default"));
    if (auto source = aten::find_signature(name)) return *source;
  }
  return aten::find_signature("alias").value_or(Signature());
}

/// The argument of that name. Where the shown operator stands in for another, a tensor that has
/// none takes the next one that is left, so that the edges stay.
Json inputs_of(const Signature& shown, const EdgeCall& call) {
  using Named = std::pair<std::string, Json>;
  const auto is_matched = [&](std::string_view name) {
    return call.called && std::ranges::count(shown.formals, name, &Formal::name) > 0;
  };
  std::deque<Json> left;
  for (const auto& [name, argument] : call.arguments) {
    if (is_tensor(argument) && !is_matched(name)) left.push_back(argument);
  }
  Json inputs = Json::array();
  for (const Formal& formal : shown.formals) {
    Json argument = none();
    if (const auto named = std::ranges::find(call.arguments, formal.name, &Named::first);
        call.called && named != call.arguments.end() && !formal.is_storage_option()) {
      argument = named->second;
    } else if (!left.empty() && formal.type == "Tensor[]") {
      argument = list_of({left.begin(), left.end()});
      left.clear();
    } else if (!left.empty() && (formal.type == "Tensor" || formal.type == "Tensor?")) {
      argument = left.front();
      left.pop_front();
    }
    if (argument != none() || !(formal.default_value || formal.keyword_only))
      inputs.push_back({{"name", formal.name}, {"arg", argument}});
  }
  return inputs;
}

/// A frame for each source line that went into the call. The first is the innermost, and so last.
std::string stack_trace(const Origins& origins) {
  std::string trace;
  for (const auto& origin : origins) {
    const std::string frame = fmt::format("  File \"{}\", line {}, in forward\n    {}\n",
                                          origin->file, origin->line, origin->code);
    if (!origin->file.empty() && trace.find(frame) == std::string::npos) trace.insert(0, frame);
  }
  return trace;
}

/// Each enclosing module as "key,path,type". Their classes are not known.
std::string module_stack(std::string path) {
  std::ranges::replace_if(
      path, [](char c) { return std::string_view(",;()[]").find(c) != std::string_view::npos; },
      '_');
  std::string stack = "L__self__,,torch.nn.Module";
  for (size_t end = 1; end <= path.size(); ++end) {
    if (end == path.size() || path[end] == '.')
      stack += fmt::format(";L__self__.{0},{0},torch.nn.Module", path.substr(0, end));
  }
  return stack;
}

}  // namespace

Json none() { return tagged("as_none", Json::array()); }
Json literal(bool flag) { return tagged("as_bool", flag); }
Json literal(int64_t number) { return tagged("as_int", number); }
Json literal(const std::string& text) { return tagged("as_string", text); }
Json scalar_type(int64_t dtype_code) { return tagged("as_scalar_type", schema_dtype(dtype_code)); }

Json literal(double number) {
  // JSON has no other numbers.
  return std::isfinite(number) ? tagged("as_float", number) : literal(fmt::format("{}", number));
}

Json list_of(const std::vector<Json>& items) {
  const auto holds = [&](const char* kind) {
    return std::ranges::any_of(items, [&](const Json& item) { return item.contains(kind); });
  };
  if (holds("as_none")) return tagged("as_optional_tensors", items);
  const bool is_symbolic = holds("as_sym_int");
  Json members = Json::array();
  for (const Json& item : items)
    members.push_back(is_symbolic && item.contains("as_int") ? item : item.front());
  if (is_symbolic) return tagged("as_sym_ints", members);
  return {{(items.empty() ? "as_int" : items[0].begin().key()) + "s", members}};
}

Json EdgeGraph::declare(const std::string& name, const TensorMeta& meta) {
  constexpr int kStrided = 7;
  tensors_[name] = {{"dtype", schema_dtype(meta.dtype_code)},
                    {"sizes", sizes_of(meta.sizes)},
                    {"requires_grad", false},
                    {"device", {{"type", "cpu"}, {"index", nullptr}}},
                    {"strides", sizes_of(Layout::contiguous(meta.sizes).strides)},
                    {"storage_offset", literal(int64_t{0})},
                    {"layout", kStrided}};
  return tagged("as_tensor", {{"name", name}});
}

Json EdgeGraph::add_tensor_input(std::string name, const TensorMeta& meta) {
  // It becomes the name of a variable in Python.
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return inputs_.emplace_back(declare(fmt::format("t{}_{}", inputs_.size(), name), meta));
}

Json EdgeGraph::add_number_input() {
  const std::string name = fmt::format("number{}", inputs_.size());
  numbers_[name] = literal(int64_t{0});
  return inputs_.emplace_back(tagged("as_sym_int", {{"as_name", name}}));
}

EdgeGraph::Added EdgeGraph::add_call(const EdgeCall& call) {
  Added added{static_cast<int64_t>(nodes_.size()) + 1, {}};
  const Signature shown = shown_operator(call);
  const std::string name =
      fmt::format("{}_{}", listing::base_name(call.kernel), added.debug_handle);
  for (const TensorMeta& meta : call.results) {
    const size_t index = added.results.size();
    added.results.push_back(
        declare(call.results.size() == 1 ? name : fmt::format("{}_result{}", name, index), meta));
  }
  Json metadata = {{"debug_handle", std::to_string(added.debug_handle)}};
  metadata["kernel"] = call.kernel;
  if (!call.origins.empty()) {
    metadata["stack_trace"] = stack_trace(call.origins);
    metadata["nn_module_stack"] = module_stack(call.origins[0]->module);
  }
  const char* overload = shown.name == shown.base_name() ? ".default" : "";
  nodes_.push_back(
      {{"name", name},
       {"target", fmt::format("executorch.exir.dialects.edge.ops.aten.{}{}", shown.name, overload)},
       {"inputs", inputs_of(shown, call)},
       {"outputs", added.results},
       {"metadata", metadata}});
  return added;
}

Json EdgeGraph::finish(const std::vector<Json>& outputs) const {
  const auto specs = [](const char* kind, const Json& arguments) {
    Json all = Json::array();
    for (const Json& argument : arguments) all.push_back(tagged(kind, {{"arg", argument}}));
    return all;
  };
  const Json graph = {{"inputs", inputs_},
                      {"outputs", outputs},
                      {"nodes", nodes_},
                      {"tensor_values", tensors_},
                      {"sym_int_values", numbers_},
                      {"sym_bool_values", Json::object()},
                      {"is_single_tensor_return", false},
                      {"custom_obj_values", Json::object()}};
  const Json signature = {{"input_specs", specs("user_input", inputs_)},
                          {"output_specs", specs("user_output", outputs)}};
  return {{"graph_module",
           {{"graph", graph}, {"signature", signature}, {"module_call_graph", Json::array()}}},
          {"opset_version", Json::object()},
          {"range_constraints", Json::object()},
          {"schema_version", {{"major", 5}, {"minor", 6}}},
          {"verifiers", {"EDGE"}},
          {"dialect", ""}};
}

}  // namespace taper::etrecord

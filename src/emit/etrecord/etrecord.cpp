// Walks a method's calls, those inside Vulkan payloads too, and makes a node of each that gives
// tensors. Branches and loops appear as their instructions do, one after another.
#include "emit/etrecord/etrecord.h"

#include <algorithm>

#include "base/check.h"
#include "base/layout.h"
#include "base/overloaded.h"
#include "emit/etrecord/edge_graph.h"
#include "formats/pte_dataflow.h"
#include "formats/vulkan.h"
#include "formats/zip/archive.h"
#include "import/pte/operators.h"
#include "import/pte/vulkan_dataflow.h"

namespace taper::etrecord {
namespace {

using pte::Instruction;
using pte::ValueId;

Json read_list(const auto& items, const auto& read_item) {
  std::vector<Json> members;
  members.reserve(items.size());
  for (const auto item : items) members.push_back(read_item(item));
  return list_of(members);
}

/// For the values that programs and payloads store alike.
constexpr Overloaded kLiteralReaders{
    [](std::monostate) { return none(); },
    [](const auto& plain) { return literal(plain); },
    []<typename T>(const std::vector<T>& items) {
      return read_list(items, [](T item) { return literal(item); });
    },
};

/// Adds the calls of one Vulkan payload.
class PayloadRecorder {
 public:
  PayloadRecorder(const vk::Payload& payload, EdgeGraph& graph)
      : payload_(payload), graph_(graph) {}

  void write(ValueId id, Json argument) { written_[id] = std::move(argument); }

  Json read(ValueId id) {
    if (written_.contains(id)) return written_[id];
    const Overloaded readers{
        kLiteralReaders,
        [&](const vk::SymInt& /*number*/) { return written_[id] = graph_.add_number_input(); },
        [&](const vk::TensorValue& /*tensor*/) {
          return written_[id] = graph_.add_tensor_input(meta_of(id));
        },
        [&](const vk::ValueList& list) {
          return read_list(list.items, [&](ValueId item) { return read(item); });
        },
    };
    return std::visit(readers, payload_.values[id]);
  }

  /// Returns the debug handle of its node, if it has one.
  std::optional<int64_t> record(const vk::Call& call, const Origins& origins) {
    Dims results = vk::results_of(payload_, call);
    if (call.op == vk::kPrepack) {
      write(call.arguments.back(), read(call.arguments[0]));
      return std::nullopt;
    }
    std::erase_if(results, [&](ValueId id) { return vk::tensor_at(payload_, id) == nullptr; });
    if (results.empty()) return std::nullopt;

    EdgeCall edge{{}, {}, {}, origins};
    if (const auto op = find_vulkan_operator(call.op)) edge.called = op->signature();
    for (size_t k = 0; edge.called && k < edge.called->formals.size(); ++k)
      edge.arguments.push_back(k + 1 < call.arguments.size() ? read(call.arguments[k]) : none());
    for (const ValueId id : results) edge.results.push_back(meta_of(id));
    const EdgeGraph::Added added = graph_.add_call(edge);
    for (size_t k = 0; k < results.size(); ++k) write(results[k], added.results[k]);
    return added.debug_handle;
  }

 private:
  TensorMeta meta_of(ValueId id) const {
    const auto& tensor = std::get<vk::TensorValue>(payload_.values[id]);
    return {pte::dtype_code(tensor.dtype), tensor.sizes};
  }

  const vk::Payload& payload_;
  EdgeGraph& graph_;
  std::map<ValueId, Json> written_;
};

class MethodRecorder {
 public:
  MethodRecorder(const pte::Program& program, const pte::Plan& plan, const MethodSource& source)
      : program_(program), plan_(plan), source_(source), latest_(plan) {}

  /// The record's entries, by name.
  std::vector<std::pair<std::string, Json>> record() {
    for (const ValueId id : plan_.inputs) read(id);
    // The prologue is no part of the model.
    for (int64_t index = source_.prologue_length; index < std::ssize(plan_.instructions); ++index) {
      const Instruction& instruction = plan_.instructions[index];
      if (instruction.kind == Instruction::Kernel) record_kernel(index);
      if (instruction.kind == Instruction::Delegate) record_delegate(index);
      if (instruction.kind == Instruction::Move)
        written_[instruction.arguments[1]] = read(instruction.arguments[0]);
    }
    std::vector<Json> outputs;
    for (const ValueId id : plan_.outputs) {
      if (tensor_at(id) != nullptr) outputs.push_back(read(id));
    }
    const auto by_method = [&](const Json& map) { return Json{{plan_.name, map}}; };
    return {{"edge_dialect_exported_program/" + plan_.name, graph_.finish(outputs)},
            {"debug_handle_map", by_method(handles_)},
            {"delegate_map", by_method(delegates_)},
            {"instruction_id_to_num_outs_map", by_method(output_counts_)}};
  }

 private:
  const pte::TensorValue* tensor_at(ValueId id) const { return pte::tensor_at(plan_, id); }

  Json read(ValueId id) {
    if (id < 0) return none();
    if (written_.contains(id)) return written_[id];
    const auto read_members = [&](const std::vector<ValueId>& items) {
      return read_list(items, [&](ValueId item) { return read(item); });
    };
    const Overloaded readers{
        kLiteralReaders,
        [&](const pte::IntList& list) { return read_members(list.items); },
        [&](const pte::TensorList& list) { return read_members(list.items); },
        [&](const pte::TensorValue& tensor) {
          // A view has no instruction, and appears as the tensor that it is a view of.
          if (const Json* base = latest_.find(id)) return *base;
          write(id, graph_.add_tensor_input({tensor.dtype_code, tensor.sizes}));
          return written_[id];
        },
    };
    return std::visit(readers, plan_.values[id]);
  }

  void write(ValueId id, const Json& argument) {
    written_[id] = argument;
    latest_.exchange(id, std::optional<Json>(std::in_place, argument));
  }

  void record_kernel(int64_t index) {
    const Instruction& call = plan_.instructions[index];
    require(!call.arguments.empty(), "{} has no arguments", plan_.operators[call.target]);
    // The last argument is the return value.
    const ValueId returned = call.arguments.back();
    if (!std::holds_alternative<pte::TensorList>(plan_.values[returned]) &&
        tensor_at(returned) == nullptr)
      return write(returned, graph_.add_number_input());
    Dims results = pte::members_of(plan_, returned);
    std::erase_if(results, [&](ValueId id) { return tensor_at(id) == nullptr; });
    if (results.empty()) return;

    EdgeCall edge;
    edge.kernel = plan_.operators[call.target];
    if (index < std::ssize(source_.origins)) edge.origins = source_.origins[index];
    std::string name = plan_.operators[call.target];
    // As in ExecuTorch's records. The two take the same arguments.
    if (name == pte::kViewOperator) name = "aten::view_copy.out";
    if (const auto op = find_kernel_operator(name)) {
      const bool is_aten = name.starts_with("aten::");
      edge.called = is_aten ? op->signature() : op->functional();
      for (size_t k = 0; k < edge.called->formals.size(); ++k)
        edge.arguments.push_back(argument_of(call, op->signature(), edge.called->formals[k]));
    }
    for (const ValueId id : results)
      edge.results.push_back({tensor_at(id)->dtype_code, tensor_at(id)->sizes});
    const EdgeGraph::Added added = graph_.add_call(edge);
    for (size_t k = 0; k < results.size(); ++k) write(results[k], added.results[k]);
    if (edge.called && !edge.called->formals.empty() && edge.called->formals[0].written)
      write(call.arguments[0], added.results[0]);
    handles_[std::to_string(index)] = added.debug_handle;
  }

  Json argument_of(const Instruction& call, const aten::Signature& called,
                   const aten::Formal& formal) {
    const size_t position = std::ranges::find(called.formals, formal.name, &aten::Formal::name) -
                            called.formals.begin();
    if (formal.is_out() || position >= std::min(called.formals.size(), call.arguments.size()))
      return none();
    const auto* code = std::get_if<int64_t>(&plan_.values[call.arguments[position]]);
    return code != nullptr && formal.type.starts_with("ScalarType")
               ? scalar_type(*code)
               : read(call.arguments[position]);
  }

  void record_delegate(int64_t index) {
    const Instruction& call = plan_.instructions[index];
    const pte::Delegate& delegate = plan_.delegates[call.target];
    if (source_.outlines.contains(index)) return record_outline(index, source_.outlines.at(index));
    if (delegate.backend != vk::kBackend)
      unsupported("an ETRecord cannot show the delegate {}", delegate.backend);
    const vk::Payload payload = vk::read(program_.payloads[delegate.payload]);
    const size_t inputs = payload.inputs.size();
    require(call.arguments.size() == inputs + payload.outputs.size(),
            "a delegate is called with the wrong number of arguments");

    PayloadRecorder inner(payload, graph_);
    for (size_t k = 0; k < inputs; ++k) inner.write(payload.inputs[k], read(call.arguments[k]));
    std::map<int64_t, Dims> by_call;
    for (const vk::Call& inner_call : payload.calls) {
      const auto known = source_.delegated_origins.find({index, inner_call.debug_handle});
      Dims& handles = by_call[inner_call.debug_handle];
      const Origins origins = known == source_.delegated_origins.end() ? Origins() : known->second;
      if (const std::optional<int64_t> handle = inner.record(inner_call, origins))
        handles.push_back(*handle);
    }
    for (size_t k = 0; k < payload.outputs.size(); ++k)
      write(call.arguments[inputs + k], inner.read(payload.outputs[k]));
    note_delegate(index, by_call, payload.outputs.size());
  }

  /// Each value is shown as the operator that it comes from, with its operands in order.
  void record_outline(int64_t index, const Outline& outline) {
    const Dims& arguments = plan_.instructions[index].arguments;
    std::vector<Json> values;
    std::map<int64_t, Dims> by_call;
    for (const Outline::Value& value : outline.values) {
      const TensorMeta meta{pte::dtype_code(value.dtype), value.largest};
      if (!value.is_computed()) {
        const bool is_input = value.op == prim::Input::kName;
        values.push_back(is_input ? read(arguments[values.size()]) : graph_.add_tensor_input(meta));
        continue;
      }
      const aten::Signature unknown{"taper::value",
                                    std::vector<aten::Formal>(value.operands.size())};
      const EdgeGraph::Added added =
          graph_.add_call({unknown, permuted(values, value.operands), {meta}, value.origins});
      by_call[std::ssize(values)] = {added.debug_handle};
      values.push_back(added.results[0]);
    }
    for (size_t k = arguments.size() - outline.outputs.size();
         const int64_t output : outline.outputs)
      write(arguments[k++], values[output]);
    note_delegate(index, by_call, outline.outputs.size());
  }

  /// `by_call` has the record's handles for each of the delegate's own.
  void note_delegate(int64_t index, const std::map<int64_t, Dims>& by_call, size_t outputs) {
    // The Inspector takes the last key that is a substring of an event's, so all are there, in
    // ascending order.
    Json map = Json::object();
    Dims all;
    for (const auto& [id, handles] : by_call) {
      map[std::to_string(id)] = handles;
      all.insert(all.end(), handles.begin(), handles.end());
    }
    const std::string key = std::to_string(index);
    handles_[key] = all;
    delegates_[key] = {{"name", plan_.delegates[plan_.instructions[index].target].backend},
                       {"delegate_map", map}};
    output_counts_[key] = outputs;
  }

  const pte::Program& program_;
  const pte::Plan& plan_;
  const MethodSource& source_;
  EdgeGraph graph_;
  std::map<ValueId, Json> written_;
  pte::LatestWrites<Json> latest_;
  // By instruction.
  Json handles_ = Json::object();
  Json delegates_ = Json::object();
  Json output_counts_ = Json::object();
};

}  // namespace

void write(const pte::Program& program, const SourceInfo& sources, AtomicFile& file) {
  require(!program.plans.empty(), "it has no method");
  const auto forward = std::ranges::find(program.plans, "forward", &pte::Plan::name);
  const pte::Plan& plan = forward != program.plans.end() ? *forward : program.plans[0];
  const MethodSource source = sources.contains(plan.name) ? sources.at(plan.name) : MethodSource();

  std::map<std::string, std::string> contents = {{"ETRECORD_V0", ""}};
  for (const auto& [name, json] : MethodRecorder(program, plan, source).record())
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

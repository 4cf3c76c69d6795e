#include "tools/listing/pte/method.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/check.h"
#include "formats/pte_dataflow.h"
#include "import/pte/operators.h"
#include "tools/listing/pte/dataflow.h"
#include "tools/listing/pte/outlined_payload.h"
#include "tools/listing/pte/vulkan_payload.h"

namespace taper::listing {
namespace {

using aten::Formal;
using pte::Instruction;
using pte::ValueId;

/// Empty if the operator is unknown.
std::vector<Formal> kernel_formals(std::string_view op) {
  constexpr std::string_view kAten = "aten::";
  if (auto known = aten::find_signature(op.substr(op.starts_with(kAten) ? kAten.size() : 0)))
    return known->formals;
  const std::optional<aten::Operator> own = find_kernel_operator(op);
  return own ? own->signature().formals : std::vector<Formal>();
}

/// Backends store text, or numbers in binary.
std::string spec_text(const std::string& bytes) {
  const bool is_text = std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; });
  const std::vector<uint8_t> numbers(bytes.begin(), bytes.end());
  return is_text ? bytes : fmt::format("bytes {:02x}", fmt::join(numbers, " "));
}

class MethodLister {
 public:
  explicit MethodLister(const MethodContext& context)
      : context_(context), plan_(context.plan), graph_(context.graph), values_(context) {
    formals_.reserve(plan_.operators.size());
    for (const std::string& op : plan_.operators) formals_.push_back(kernel_formals(op));
    for (int64_t index = 0; const Instruction& instruction : plan_.instructions) {
      for (const ValueId argument : instruction.arguments) {
        for (const ValueId id : pte::members_of(plan_, argument)) last_mention_[id] = index;
      }
      if (instruction.kind == Instruction::Kernel && !instruction.arguments.empty() &&
          plan_.operators[instruction.target] == pte::kCopyOperator)
        copied_into_.insert(instruction.arguments[0]);
      ++index;
    }
    for (const ValueId id : plan_.outputs) last_mention_[id] = std::ssize(plan_.instructions);
  }

  std::vector<Arena> list() {
    add_inputs();
    for (; now_ < std::ssize(plan_.instructions); ++now_) {
      const Instruction& instruction = plan_.instructions[now_];
      first_nodes_.push_back(graph_.size());
      switch (instruction.kind) {
        case Instruction::Kernel: add_kernel(instruction); break;
        case Instruction::Delegate: add_delegate(instruction); break;
        case Instruction::JumpIfFalse: add_jump(instruction); break;
        case Instruction::Move: add_move(instruction); break;
        case Instruction::Free: add_free(instruction); break;
      }
      values_.end_instruction();
    }
    add_outputs();
    return values_.arenas();
  }

 private:
  void add_inputs() {
    // Our names and size ranges count only the inputs that are not None.
    for (int64_t index = 0; const ValueId id : plan_.inputs) {
      if (std::holds_alternative<std::monostate>(plan_.values[id])) continue;
      const std::vector<std::string>& names = context_.source.input_names;
      Node node{.kind = Node::Input,
                .name = index < std::ssize(names) ? names[index] : fmt::format("input{}", index),
                .results = {input_type(id, index)}};
      if (pte::tensor_at(plan_, id) == nullptr) take(node, "value", values_.read(id, node.name));
      values_.write(id, {{graph_.add(std::move(node))}});
      ++index;
    }
    values_.end_instruction();
  }

  Result input_type(ValueId id, int64_t index) const {
    const pte::TensorValue* tensor = pte::tensor_at(plan_, id);
    const auto& known = context_.source.input_sizes;
    if (tensor == nullptr || known.empty()) return values_.type_of(id);
    std::vector<std::string> sizes;
    for (int64_t axis = 0; axis < std::ssize(tensor->sizes); ++axis) {
      const auto varying = known.find({index, axis});
      sizes.push_back(
          to_string(varying == known.end() ? Size(tensor->sizes[axis]) : varying->second.size()));
    }
    return tensor_result(element_type(tensor->dtype_code), tensor->sizes, std::move(sizes));
  }

  void add_outputs() {
    // All are read first, since that may add the nodes of constants.
    std::vector<Node> outputs;
    for (const ValueId id : plan_.outputs) {
      Node node{.kind = Node::Output,
                .name = fmt::format("output{}", outputs.size()),
                .results = {values_.type_of(id)}};
      take(node, "value", values_.read(id, "constant"));
      outputs.push_back(std::move(node));
    }
    for (Node& output : outputs) graph_.add(std::move(output));
    values_.end_instruction();
  }

  Node start_node(Node::Kind kind, const std::string& op, std::string_view name) const {
    Node node{
        .kind = kind, .name = fmt::format("{}_{}", name, now_), .op = op, .instruction = now_};
    if (now_ < std::ssize(context_.source.origins)) node.origins = context_.source.origins[now_];
    return node;
  }

  void take_value(Node& node, const std::string& name, ValueId id) {
    take(node, name, values_.read(id, node.name + "." + name));
  }

  bool may_be_skipped() const { return now_ < farthest_jump_; }

  /// The arguments before its outs and the slot for its result.
  size_t count_inputs(const Instruction& call) const {
    const std::vector<Formal>& formals = formals_[call.target];
    if (formals.empty()) return pte::count_kernel_inputs(plan_, call);
    return std::min<size_t>(call.arguments.size() - 1,
                            std::ranges::count_if(formals, std::not_fn(&Formal::is_out)));
  }

  void add_kernel(const Instruction& call) {
    const std::string& op = plan_.operators[call.target];
    const std::vector<Formal>& formals = formals_[call.target];
    const Dims& arguments = call.arguments;
    require(!arguments.empty(), "{} has no arguments", op);
    Node node = start_node(Node::Call, op, base_name(op));

    const bool fills_first = op == pte::kCopyRowOperator || pte::overwrites(plan_, call);
    Dims results = pte::members_of(plan_, fills_first ? arguments[0] : arguments.back());
    const size_t inputs = op == pte::kCopyRowOperator ? arguments.size() : count_inputs(call);
    Dims updated;
    for (size_t k = fills_first ? 1 : 0; k < inputs; ++k) {
      const bool is_known = k < formals.size();
      const auto* code = std::get_if<int64_t>(&plan_.values[arguments[k]]);
      const std::string name = is_known ? std::string(formals[k].name) : std::to_string(k);
      if (is_known && code != nullptr && formals[k].type.starts_with("ScalarType")) {
        take(node, name, {element_type(*code).name});
      } else {
        take_value(node, name, arguments[k]);
      }
      if (is_known && formals[k].written)
        std::ranges::copy(pte::members_of(plan_, arguments[k]), std::back_inserter(updated));
    }
    // An operator that works in place returns its first argument.
    const bool is_in_place = !updated.empty() && updated[0] == arguments[0];
    if (is_in_place) results.clear();
    const int64_t written = std::ssize(results);
    results.insert(results.end(), updated.begin(), updated.end());
    for (const ValueId id : results) {
      // A program stores every computed number as an int, whatever it turns out to be.
      const bool is_untyped = pte::tensor_at(plan_, id) == nullptr && base_name(op) != "sym_size";
      node.results.push_back(is_untyped ? Result{"number"} : values_.type_of(id));
    }

    const Index added = graph_.add_instruction(std::move(node));
    if (op == pte::kViewOperator) return values_.alias(arguments.back(), arguments[0], {added});
    for (int64_t k = 0; k < std::ssize(results); ++k) {
      if (k < written) {
        values_.write(results[k], {{added, k}}, may_be_skipped());
      } else {
        values_.update(results[k], {added, k});
      }
    }
    if (op != pte::kCopyRowOperator && (fills_first || is_in_place) &&
        arguments.back() != arguments[0])
      values_.alias(arguments.back(), arguments[0], {added});
  }

  void add_jump(const Instruction& jump) {
    Node node = start_node(Node::Control, "jump_if_false", "jump");
    take_value(node, "condition", jump.arguments[0]);
    take(node, "destination", literal(jump.target));
    graph_.add_instruction(std::move(node));
    farthest_jump_ = std::max(farthest_jump_, jump.target);
    if (jump.target <= now_) values_.end_loop(first_nodes_[jump.target]);
  }

  void add_move(const Instruction& move) {
    Node node = start_node(Node::Control, "move", "move");
    take_value(node, "value", move.arguments[0]);
    node.results = {values_.type_of(move.arguments[1])};
    const Index added = graph_.add_instruction(std::move(node));
    values_.alias(move.arguments[1], move.arguments[0], {added}, may_be_skipped());
  }

  void add_free(const Instruction& free) {
    Node node = start_node(Node::Control, "free", "free");
    take_value(node, "value", free.arguments[0]);
    graph_.add_instruction(std::move(node));
  }

  void add_delegate(const Instruction& call) {
    const pte::Delegate& delegate = plan_.delegates[call.target];
    const Bytes& stored = context_.program.payloads[delegate.payload];
    Node node = start_node(Node::Delegate, delegate.backend, "delegate");
    node.metadata.push_back({"payload", fmt::format("{} bytes", stored.size())});
    for (const pte::CompileSpec& spec : delegate.specs)
      node.metadata.push_back({spec.key, spec_text(spec.value)});
    context_.ledger.claim(stored, "delegate payloads",
                          fmt::format("{} ({})", context_.qualified(node.name), delegate.backend));

    std::optional<vk::Payload> payload;
    try {
      if (delegate.backend == vk::kBackend) payload = vk::read(stored);
      require(!payload || payload->inputs.size() + payload->outputs.size() == call.arguments.size(),
              "it is called with the wrong number of arguments");
    } catch (const Error& error) {
      node.metadata.push_back({"unreadable", error.message()});
      payload.reset();
    }
    if (payload && !payload->calls.empty()) {
      return add_opened(std::move(node), call, payload->outputs.size(),
                        [&](Index added, const auto& inputs) {
                          return list_payload(context_, *payload, added, inputs);
                        });
    }
    if (const auto known = context_.source.outlines.find(now_);
        known != context_.source.outlines.end()) {
      const Outline& outline = known->second;
      return add_opened(std::move(node), call, outline.outputs.size(),
                        [&](Index added, const auto& inputs) {
                          return list_outline(context_, outline, added, inputs);
                        });
    }

    const size_t inputs = payload ? payload->inputs.size() : count_opaque_inputs(call);
    const auto outputs = std::span(call.arguments).subspan(inputs);
    for (size_t k = 0; k < inputs; ++k) take_value(node, std::to_string(k), call.arguments[k]);
    for (const ValueId id : outputs) node.results.push_back(values_.type_of(id));
    const Index added = graph_.add_instruction(std::move(node));
    for (int64_t k = 0; k < std::ssize(outputs); ++k)
      values_.write(outputs[k], {{added, k}}, may_be_skipped());
  }

  void add_opened(Node node, const Instruction& call, size_t outputs, const auto& list_contents) {
    require(outputs <= call.arguments.size(), "a delegate is called with too few arguments");
    std::vector<Operand> inputs;
    for (size_t k = 0; k + outputs < call.arguments.size(); ++k) {
      inputs.push_back(values_.read(call.arguments[k], fmt::format("{}.{}", node.name, k)));
      node.arguments.push_back({std::to_string(k), inputs.back().text});
    }
    const Index added = graph_.add_instruction(std::move(node));
    for (size_t k = inputs.size(); const Operand& output : list_contents(added, inputs))
      values_.write(call.arguments[k++], output.sources, may_be_skipped());
  }

  /// Only its backend knows where a delegate's inputs end. The last argument is an output, and so
  /// are those before it that have no value yet, up to one that looks like a state or a view.
  size_t count_opaque_inputs(const Instruction& call) const {
    const auto is_output = [&](ValueId id) {
      if (pte::tensor_at(plan_, id) == nullptr || values_.has_value(id) ||
          copied_into_.contains(id))
        return false;
      // An output may also take the place of a tensor that is no longer needed.
      const ValueId base = values_.possible_base(id);
      return base < 0 || (values_.was_read(base) &&
                          (last_mention_.at(id) > now_ ||
                           pte::tensor_at(plan_, base)->sizes == pte::tensor_at(plan_, id)->sizes));
    };
    size_t count = std::max<size_t>(call.arguments.size(), 1) - 1;
    while (count > 0 && is_output(call.arguments[count - 1])) --count;
    return count;
  }

  const MethodContext& context_;
  const pte::Plan& plan_;
  GraphEditor& graph_;
  Dataflow values_;
  std::vector<std::vector<Formal>> formals_;  ///< For each operator.
  std::map<ValueId, int64_t> last_mention_;   ///< The instruction that last names each value.
  std::set<ValueId> copied_into_;
  std::vector<Index> first_nodes_;  ///< For each instruction so far.
  int64_t now_ = 0;
  int64_t farthest_jump_ = 0;
};

}  // namespace

std::vector<Arena> list_method(const MethodContext& context) {
  return MethodLister(context).list();
}

}  // namespace taper::listing

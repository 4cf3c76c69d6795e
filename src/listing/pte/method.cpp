#include "listing/pte/method.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/check.h"
#include "formats/pte_control.h"
#include "formats/pte_dataflow.h"
#include "graph/limits.h"
#include "import/pte/operators.h"
#include "listing/pte/dataflow.h"
#include "listing/pte/delegate_call.h"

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

/// What `cond`, `map` and the like are called. Only our files say which of them a loop was.
std::string_view operator_of(const pte::Construct& construct, const Origins& origins) {
  if (!origins.empty() && origins[0]->op.starts_with("higher_order."))
    return base_name(origins[0]->op);
  if (construct.kind == pte::Construct::Branch) return "cond";
  return construct.kind == pte::Construct::While ? "while_loop" : "loop";
}

std::vector<Symbol> symbols_of(const MethodSource& source) {
  Symbols symbols;
  for (const auto& [place, size] : source.input_sizes) symbols.emplace(size.symbol, size.bounds);
  for (const auto& [instruction, size] : source.unbacked_symbols) size.collect_symbols(symbols);
  return list_symbols(symbols);
}

class MethodLister {
 public:
  explicit MethodLister(const MethodContext& context)
      : context_(context),
        plan_(context.plan),
        graph_(context.graph),
        control_(plan_),
        values_(context),
        delegates_(context, values_) {
    formals_.reserve(plan_.operators.size());
    for (const std::string& op : plan_.operators) formals_.push_back(kernel_formals(op));
  }

  std::vector<Arena> list() {
    add_inputs();
    add_until(std::ssize(plan_.instructions));
    add_outputs();
    return values_.arenas();
  }

 private:
  /// A jump that is part of no construct is listed as any other instruction.
  void add_until(int64_t end) {
    while (now_ < end) {
      if (const std::optional<pte::Construct> construct = control_.at({now_, end})) {
        add_construct(*construct);
      } else {
        add_instruction();
      }
    }
  }

  void add_instruction() {
    const Instruction& instruction = plan_.instructions[now_];
    first_nodes_.push_back(graph_.size());
    switch (instruction.kind) {
      case Instruction::Kernel: add_kernel(instruction); break;
      case Instruction::Delegate:
        delegates_.add(start_node(Node::Delegate, "", "delegate"), may_be_skipped());
        break;
      case Instruction::JumpIfFalse: add_jump(instruction); break;
      case Instruction::Move: add_move(instruction); break;
      case Instruction::Free: add_free(instruction); break;
    }
    values_.end_instruction();
    ++now_;
  }

  /// The jump that decides lies beside the bodies, and a goto in the body that it ends.
  void add_construct(const pte::Construct& construct) {
    require_shallow(std::ssize(holders_) / 2);
    const Origins origins = origins_of(construct.test);
    const std::string op(is_in_prologue() ? "initialize" : operator_of(construct, origins));
    const std::string name = fmt::format("{}_{}", op, now_);
    const auto enter = [&](Node::Kind kind, std::string own_name, std::string own_op) {
      holders_.push_back(graph_.add({.kind = kind,
                                     .name = std::move(own_name),
                                     .op = std::move(own_op),
                                     .origins = origins,
                                     .parent = holders_.back()}));
    };
    const auto add_body = [&](const std::string& label, Interval body, bool ends_in_goto) {
      enter(Node::Body, body_name(name, label), label);
      add_until(body.end);
      if (ends_in_goto) add_instruction();
      holders_.pop_back();
    };
    enter(Node::Control, name, op);
    if (construct.kind == pte::Construct::Repeat) {
      add_body("body", construct.body, false);
      add_instruction();
    } else if (add_instruction(); construct.kind == pte::Construct::While) {
      add_body("body", construct.body, true);
    } else if (is_in_prologue() && construct.otherwise.size() == 0) {
      add_body("first call", construct.body, true);
    } else {
      add_body("if true", construct.body, true);
      add_body("if false", construct.otherwise, false);
    }
    holders_.pop_back();
  }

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

  /// Every file of ours says which sizes of its inputs vary, even one that is stripped.
  Result input_type(ValueId id, int64_t index) const {
    const pte::TensorValue* tensor = pte::tensor_at(plan_, id);
    const auto& known = context_.source.input_sizes;
    if (tensor == nullptr || known.empty()) return values_.type_of(id);
    Shape shape = to_shape(tensor->sizes);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (known.contains({index, axis})) shape[axis] = known.at({index, axis}).size();
    }
    return tensor_result(element_type(tensor->dtype_code), tensor->sizes, to_string(shape));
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

  Origins origins_of(int64_t instruction) const {
    const std::vector<Origins>& origins = context_.source.origins;
    return instruction < std::ssize(origins) ? origins[instruction] : Origins();
  }

  Node start_node(Node::Kind kind, const std::string& op, std::string_view name) const {
    return {.kind = kind,
            .name = fmt::format("{}_{}", name, now_),
            .op = op,
            .origins = origins_of(now_),
            .parent = holders_.back(),
            .instruction = now_};
  }

  void take_value(Node& node, const std::string& name, ValueId id) {
    take(node, name, values_.read(id, node.name + "." + name));
  }

  bool may_be_skipped() const { return now_ < farthest_jump_; }
  bool is_in_prologue() const { return now_ < context_.source.prologue_length; }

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
        take(node, name, literal(element_type(*code)));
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
      if (is_in_prologue()) {
        values_.initialize(results[k], added);
      } else if (k < written) {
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
    Node node =
        start_node(Node::Control, "jump_if_false", control_.is_goto(now_) ? "goto" : "jump");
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

  const MethodContext& context_;
  const pte::Plan& plan_;
  GraphEditor& graph_;
  pte::ControlFlow control_;
  Dataflow values_;
  DelegateLister delegates_;
  std::vector<std::vector<Formal>> formals_;  ///< For each operator.
  std::vector<Index> holders_ = {-1};         ///< The constructs and bodies that are open.
  std::vector<Index> first_nodes_;            ///< For each instruction so far.
  int64_t now_ = 0;
  int64_t farthest_jump_ = 0;
};

}  // namespace

Graph list_method(const pte::Program& program, const ptd::Weights& external, const pte::Plan& plan,
                  const MethodSource& source, Ledger& ledger) {
  Graph graph{.name = plan.name,
              .nodes = {},
              .symbols = symbols_of(source),
              .quantization = source.quantization};
  GraphEditor editor(graph);
  const MethodContext context{program, external, plan, source, editor, ledger};
  graph.arenas = MethodLister(context).list();
  editor.lead_with_inputs();
  return graph;
}

}  // namespace taper::listing

#include "runtime/interpreter.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/check.h"
#include "base/layout.h"
#include "base/memory.h"
#include "graph/builder.h"

namespace taper {
namespace {

bool is_terminator(const Node& node) {
  return node.op.is<prim::BindSymbol, prim::If, prim::Loop>();
}

/// The effects that depend on no tensor and on no size from one, and the nodes that they need. Once
/// the sizes from outside are known, all of these are constant.
std::vector<NodeId> find_prologue(const Graph& graph) {
  std::vector<bool> needs_data(graph.size());
  std::set<std::string> from_data;
  std::vector<NodeId> roots;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is_constant) continue;
    Symbols symbols;
    node.op.collect_symbols(symbols);
    needs_data[id] =
        node.op.is<prim::Input, prim::Random, prim::If, prim::Loop, prim::Opaque>() ||
        std::ranges::any_of(node.operands, [&](NodeId operand) { return needs_data[operand]; }) ||
        std::ranges::any_of(symbols,
                            [&](const auto& symbol) { return from_data.contains(symbol.first); });
    if (node.op.is_effect() && !needs_data[id]) roots.push_back(id);
    if (const auto* bound = node.op.as<prim::BindSymbol>(); bound != nullptr && needs_data[id])
      from_data.insert(bound->symbol.symbol_name());
  }
  const auto binds = [&](NodeId id) { return graph[id].op.is<prim::BindSymbol>(); };
  std::vector<NodeId> prologue = ancestors(graph, roots);
  std::erase_if(prologue, [&](NodeId id) { return graph[id].is_constant; });
  return std::ranges::any_of(roots, binds) ? prologue : std::vector<NodeId>();
}

/// In-place updates of what is carried, and all that follows from them, as far as no terminator or
/// effect needs them. They wait for the last block, since any earlier one would copy a whole KV
/// cache to update it.
std::vector<bool> find_deferred(const Graph& graph, int64_t carried) {
  std::vector<bool> holds_carried(graph.size());
  for (const NodeId id : std::span(graph.inputs).last(carried)) holds_carried[id] = true;
  std::vector<bool> deferred(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool updates = node.op.is<prim::Update, prim::Scatter>();
    if ((updates || node.op.is_view()) && holds_carried[node.operands[0]]) holds_carried[id] = true;
    deferred[id] =
        (updates && holds_carried[id]) ||
        std::ranges::any_of(node.operands, [&](NodeId operand) { return deferred[operand]; });
  }
  std::vector<NodeId> needed;
  std::vector<NodeId> effects_so_far;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op.is_effect()) effects_so_far.push_back(id);
    if (!is_terminator(graph[id])) continue;
    needed.push_back(id);
    std::ranges::move(std::exchange(effects_so_far, {}), std::back_inserter(needed));
  }
  for (const NodeId id : ancestors(graph, needed)) deferred[id] = false;
  // A result stays with the node that it is of.
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op.is<prim::Result>()) deferred[id] = deferred[graph[id].operands[0]];
  }
  return deferred;
}

int64_t bytes_in(const FixedType& type) { return product(type.shape) * element_size(type.dtype); }

[[noreturn]] void refuse_endless(const Environment& environment) {
  throw Error(
      ErrorKind::Unsupported,
      fmt::format("the call's loops pass the limit of {} iterations", environment.loop_limit), "",
      "if they do end, raise it with --loop-limit or the session's loop_limit");
}

/// Past this many events in a call, a loop's iterations are summed, so that memory stays bounded.
constexpr size_t kMostEvents = 1 << 16;

/// Adds the events of a loop's latest iteration, which start at `end_of_earlier`, to those of the
/// same kernels in its earlier iterations, which start at `first`.
void sum_repeats(std::vector<Event>& events, size_t first, size_t end_of_earlier) {
  size_t kept = end_of_earlier;
  size_t cursor = first;
  for (size_t k = end_of_earlier; k < events.size(); ++k) {
    const std::span earlier = std::span(events).first(end_of_earlier).subspan(cursor);
    if (const auto same = std::ranges::find(earlier, events[k].kernel, &Event::kernel);
        same != earlier.end()) {
      same->duration += events[k].duration;
      same->runs += events[k].runs;
      cursor += same - earlier.begin() + 1;
    } else {
      std::swap(events[kept++], events[k]);
    }
  }
  events.resize(kept);
}

}  // namespace

Interpreter::Interpreter(Graph graph, int64_t carried, Environment& environment)
    : graph_(environment.engines[0]->absorb(std::move(graph))),
      environment_(&environment),
      instructions_(1),
      addresses_(graph_.size()),
      buffers_(graph_.size()) {
  std::vector<std::vector<NodeId>> members(1);
  std::vector<int64_t> block_of(graph_.size(), -1);
  const auto hand_on = [&](NodeId id) {
    if (block_of[id] >= 0) instructions_[std::exchange(block_of[id], -1)].outputs.push_back(id);
  };
  // Sizes that follow from sizes are bound before all else, so that they cut nothing in two.
  const std::vector<NodeId> prologue = find_prologue(graph_);
  std::vector<NodeId> order;
  members[0] = prologue;
  for (const NodeId id : prologue) {
    block_of[id] = 0;
    if (is_terminator(graph_[id])) order.push_back(id);
  }
  std::ranges::set_difference(identity_order(graph_.size()), prologue, std::back_inserter(order));
  if (std::ranges::any_of(graph_.nodes, is_terminator)) {
    const std::vector<bool> deferred = find_deferred(graph_, carried);
    std::ranges::stable_partition(order, [&](NodeId id) { return !deferred[id]; });
  }

  std::map<NodeId, Instruction*> ended_by;
  for (const NodeId id : order) {
    const Node& node = graph_[id];
    if (const auto* result = node.op.as<prim::Result>();
        result != nullptr && !is_opaque(graph_, id)) {
      ended_by.at(node.operands[0])->results.at(result->index) = id;
    } else if (is_terminator(node)) {
      for (const NodeId operand : node.operands) {
        if (graph_[operand].is_constant) block_of[operand] = std::ssize(instructions_) - 1;
        hand_on(operand);
      }
      add_terminator(instructions_.back(), id);
      ended_by[id] = &instructions_.back();
      instructions_.emplace_back();
      members.emplace_back();
    } else if (!node.is_constant && !node.op.is<prim::Input>()) {
      members.back().push_back(id);
      block_of[id] = std::ssize(instructions_) - 1;
    }
  }

  std::ranges::sort(members.back());

  // Backwards, so that each block knows what the later ones need from it.
  instructions_.back().outputs = graph_.outputs;
  instructions_.back().inputs.assign(graph_.inputs.end() - carried, graph_.inputs.end());
  for (size_t k = instructions_.size(); k-- > 0;) {
    Instruction& instruction = instructions_[k];
    const bool is_last = instruction.terminator < 0;
    if (members[k].empty() && instruction.outputs.empty() && !is_last) continue;
    instruction.block.emplace(extract(graph_, members[k], instruction.outputs, instruction.inputs),
                              is_last ? carried : 0, environment);
    std::ranges::for_each(instruction.inputs, hand_on);
    instruction.input_data.resize(instruction.inputs.size());
    instruction.output_data.resize(instruction.outputs.size());
  }
}

void Interpreter::add_terminator(Instruction& instruction, NodeId id) {
  const Node& node = graph_[id];
  instruction.terminator = id;
  instruction.operand_data.resize(node.operands.size());
  if (const auto* bound = node.op.as<prim::BindSymbol>())
    instruction.size = &environment_->sizes[bound->symbol.symbol_name()];
  for (const prim::Body& body : node.op.bodies()) {
    const bool loops = node.op.is<prim::Loop>();
    const int64_t count = std::ssize(body->outputs) - (loops ? 1 : 0);
    instruction.bodies.push_back(
        std::make_unique<Interpreter>(*body, loops ? count : 0, *environment_));
    instruction.results.assign(count, -1);
    instruction.result_buffers.resize(count);
    instruction.result_data.resize(body->outputs.size());
  }
}

std::span<const FixedType> Interpreter::start(std::span<const void* const> inputs,
                                              std::vector<Event>* events) {
  for (size_t k = 0; k < inputs.size(); ++k) addresses_[graph_.inputs[k]] = inputs[k];
  for (Instruction& instruction : instructions_) {
    if (instruction.terminator < 0) break;
    if (instruction.block) run_block(instruction, events);
    try {
      run_terminator(instruction, events);
    } catch (const Error& error) {
      throw located(error, graph_[instruction.terminator].origins);
    }
  }
  return select_plan(instructions_.back(), events != nullptr);
}

void Interpreter::finish(std::span<void* const> outputs, std::vector<Event>* events) {
  Instruction& last = instructions_.back();
  last.block->run(last.input_data, outputs, events);
}

std::span<const FixedType> Interpreter::select_plan(Instruction& instruction, bool profiled) {
  std::ranges::transform(instruction.inputs, instruction.input_data.begin(),
                         [&](NodeId id) { return addresses_[id]; });
  return instruction.block->select_plan(profiled);
}

void Interpreter::expect_type(NodeId id, const FixedType& type) const {
  const auto value_of = [&](const Size& size) {
    return size.substitute(environment_->sizes).value();
  };
  if (!std::ranges::equal(graph_[id].type.shape, type.shape, {}, value_of)) {
    throw Error(ErrorKind::InvalidArgument,
                fmt::format("the inputs' sizes do not suit the model: a result is {}, not {}",
                            to_string(type.shape), to_string(graph_[id].type.shape)),
                location_of(graph_[id].origins));
  }
}

void Interpreter::run_block(Instruction& instruction, std::vector<Event>* events) {
  const std::span<const FixedType> types = select_plan(instruction, events != nullptr);
  for (size_t k = 0; k < instruction.outputs.size(); ++k) {
    const NodeId id = instruction.outputs[k];
    expect_type(id, types[k]);
    addresses_[id] = instruction.output_data[k] = buffers_[id].reserve(bytes_in(types[k]));
  }
  instruction.block->run(instruction.input_data, instruction.output_data, events);
}

void Interpreter::run_terminator(Instruction& instruction, std::vector<Event>* events) {
  const Node& node = graph_[instruction.terminator];
  std::ranges::transform(node.operands, instruction.operand_data.begin(),
                         [&](NodeId id) { return addresses_[id]; });
  // A body fetches what it needs by itself.
  holder().fetch(instruction.operand_data[0]);
  if (const auto* bound = node.op.as<prim::BindSymbol>()) {
    const int64_t value = *static_cast<const int64_t*>(instruction.operand_data[0]);
    if (const Bounds range = bound->symbol.bounds(); !range.contains(value)) {
      fail(ErrorKind::InvalidArgument, "the size {} is {}, but must be {}",
           to_string(bound->symbol), value, to_string(range));
    }
    *instruction.size = value;
    return;
  }
  const bool condition = *static_cast<const uint8_t*>(instruction.operand_data[0]) != 0;
  if (node.op.is<prim::If>()) return run_branch(instruction, condition, events);
  run_loop(instruction, condition, events);
}

void Interpreter::run_branch(Instruction& instruction, bool condition, std::vector<Event>* events) {
  const size_t first_count = instruction.bodies[0]->graph_.inputs.size();
  const std::span operands = std::span(instruction.operand_data).subspan(1);
  Interpreter& body = *instruction.bodies[condition ? 0 : 1];
  const std::span<const FixedType> types =
      body.start(condition ? operands.first(first_count) : operands.subspan(first_count), events);
  for (size_t k = 0; k < types.size(); ++k) {
    instruction.result_data[k] = instruction.result_buffers[k].reserve(bytes_in(types[k]));
    if (instruction.results[k] < 0) continue;
    expect_type(instruction.results[k], types[k]);
    addresses_[instruction.results[k]] = instruction.result_data[k];
  }
  body.finish(instruction.result_data, events);
}

void Interpreter::run_loop(Instruction& instruction, bool starts, std::vector<Event>* events) {
  uint8_t goes_on = starts ? 1 : 0;  // An input may hold any byte as true.
  const std::vector<NodeId>& operands = graph_[instruction.terminator].operands;
  const size_t first = operands.size() - instruction.results.size();
  instruction.result_data[0] = &goes_on;
  for (size_t k = 0; k < instruction.results.size(); ++k) {
    const TensorType& type = graph_[operands[first + k]].type;
    int64_t bytes = element_size(type.dtype);
    for (const Size& size : type.shape) bytes *= size.substitute(environment_->sizes).value();
    void* carried = instruction.result_buffers[k].reserve(bytes);
    holder().fetch(instruction.operand_data[first + k]);
    if (bytes > 0) std::memcpy(carried, instruction.operand_data[first + k], bytes);
    instruction.operand_data[first + k] = instruction.result_data[k + 1] = carried;
    if (instruction.results[k] >= 0) addresses_[instruction.results[k]] = carried;
  }
  const size_t first_event = events != nullptr ? events->size() : 0;
  const std::span carried = std::span(instruction.result_data).subspan(1);
  try {
    while (goes_on != 0) {
      if (++environment_->iterations > environment_->loop_limit) refuse_endless(*environment_);
      const size_t earlier = events != nullptr ? events->size() : 0;
      instruction.bodies[0]->start(std::span(instruction.operand_data).subspan(1), events);
      instruction.bodies[0]->finish(instruction.result_data, events);
      if (earlier > kMostEvents) sum_repeats(*events, first_event, earlier);
    }
    for (const void* result : carried) holder().fetch(result);
  } catch (...) {
    for (const void* result : carried) holder().forget(result);
    throw;
  }
  instruction.result_data[0] = nullptr;
}

void Interpreter::count_nodes(std::map<std::string, int64_t>& counts) const {
  for (const Instruction& instruction : instructions_) {
    if (instruction.block) instruction.block->count_nodes(counts);
    for (const std::unique_ptr<Interpreter>& body : instruction.bodies) body->count_nodes(counts);
  }
}

}  // namespace taper

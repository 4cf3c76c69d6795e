#include "runtime/routine.h"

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

bool is_barrier(const Node& node) { return node.op.is<prim::BindSymbol, prim::If, prim::Loop>(); }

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
    if (const auto* measured = node.op.as<prim::BindSymbol>();
        measured != nullptr && needs_data[id])
      from_data.insert(measured->symbol.symbol_name());
  }
  const auto measures = [&](NodeId id) { return graph[id].op.is<prim::BindSymbol>(); };
  std::vector<NodeId> prologue = ancestors(graph, roots);
  std::erase_if(prologue, [&](NodeId id) { return graph[id].is_constant; });
  return std::ranges::any_of(roots, measures) ? prologue : std::vector<NodeId>();
}

int64_t bytes_in(const FixedType& type) { return product(type.shape) * element_size(type.dtype); }

[[noreturn]] void refuse_endless(const Environment& environment) {
  throw Error(ErrorKind::Unsupported,
              fmt::format("the call's loops pass the limit of {} passes", environment.loop_limit),
              "", "if they do end, raise it with --loop-limit or the session's loop_limit");
}

/// Past this many events in a call, a loop's passes are summed, so that memory stays bounded.
constexpr size_t kMostEvents = 1 << 16;

/// Adds the events of a loop's latest pass, which start at `end_of_earlier`, to those of the same
/// kernels in its earlier passes, which start at `first`.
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

void* Routine::Buffer::reserve(int64_t bytes) {
  if (bytes > capacity) *this = {allocate(bytes), bytes};
  return memory.get();
}

Routine::Routine(Graph graph, int64_t carried, Environment& environment)
    : graph_(environment.engines[0]->absorb(std::move(graph))),
      environment_(&environment),
      stages_(1),
      addresses_(graph_.size()),
      buffers_(graph_.size()) {
  std::vector<std::vector<NodeId>> members(1);
  std::vector<int64_t> home(graph_.size(), -1);
  const auto hand_on = [&](NodeId id) {
    if (home[id] >= 0) stages_[std::exchange(home[id], -1)].outputs.push_back(id);
  };
  // Sizes that follow from sizes are measured before all else, so that they cut nothing in two.
  const std::vector<NodeId> prologue = find_prologue(graph_);
  std::vector<NodeId> order;
  members[0] = prologue;
  for (const NodeId id : prologue) {
    home[id] = 0;
    if (is_barrier(graph_[id])) order.push_back(id);
  }
  std::ranges::set_difference(identity_order(graph_.size()), prologue, std::back_inserter(order));

  std::map<NodeId, Stage*> ended_by;
  for (const NodeId id : order) {
    const Node& node = graph_[id];
    if (const auto* result = node.op.as<prim::Result>();
        result != nullptr && !is_opaque(graph_, id)) {
      ended_by.at(node.operands[0])->results.at(result->index) = id;
    } else if (is_barrier(node)) {
      for (const NodeId operand : node.operands) {
        if (graph_[operand].is_constant) home[operand] = std::ssize(stages_) - 1;
        hand_on(operand);
      }
      add_barrier(stages_.back(), id);
      ended_by[id] = &stages_.back();
      stages_.emplace_back();
      members.emplace_back();
    } else if (!node.is_constant && !node.op.is<prim::Input>()) {
      members.back().push_back(id);
      home[id] = std::ssize(stages_) - 1;
    }
  }

  // Backwards, so that each stretch knows what the later ones need from it.
  stages_.back().outputs = graph_.outputs;
  stages_.back().inputs.assign(graph_.inputs.end() - carried, graph_.inputs.end());
  for (size_t k = stages_.size(); k-- > 0;) {
    Stage& stage = stages_[k];
    const bool is_last = stage.barrier < 0;
    if (members[k].empty() && stage.outputs.empty() && !is_last) continue;
    stage.stretch.emplace(extract(graph_, members[k], stage.outputs, stage.inputs),
                          is_last ? carried : 0, environment);
    std::ranges::for_each(stage.inputs, hand_on);
    stage.input_data.resize(stage.inputs.size());
    stage.output_data.resize(stage.outputs.size());
  }
}

void Routine::add_barrier(Stage& stage, NodeId id) {
  const Node& node = graph_[id];
  stage.barrier = id;
  stage.operand_data.resize(node.operands.size());
  if (const auto* measured = node.op.as<prim::BindSymbol>())
    stage.size = &environment_->sizes[measured->symbol.symbol_name()];
  for (const prim::Body& body : node.op.bodies()) {
    const bool loops = node.op.is<prim::Loop>();
    const int64_t count = std::ssize(body->outputs) - (loops ? 1 : 0);
    stage.bodies.push_back(std::make_unique<Routine>(*body, loops ? count : 0, *environment_));
    stage.results.assign(count, -1);
    stage.result_buffers.resize(count);
    stage.result_data.resize(body->outputs.size());
  }
}

std::span<const FixedType> Routine::start(std::span<const void* const> inputs,
                                          std::vector<Event>* events) {
  for (size_t k = 0; k < inputs.size(); ++k) addresses_[graph_.inputs[k]] = inputs[k];
  for (Stage& stage : stages_) {
    if (stage.barrier < 0) break;
    if (stage.stretch) run_stretch(stage, events);
    try {
      run_barrier(stage, events);
    } catch (const Error& error) {
      throw located(error, graph_[stage.barrier].origins);
    }
  }
  last_plan_ = &plan_of(stages_.back());
  return last_plan_->outputs;
}

void Routine::finish(std::span<void* const> outputs, std::vector<Event>* events) {
  last_plan_->schedule.run(stages_.back().input_data, outputs, events);
}

Stretch::Plan& Routine::plan_of(Stage& stage) {
  std::ranges::transform(stage.inputs, stage.input_data.begin(),
                         [&](NodeId id) { return addresses_[id]; });
  return stage.stretch->plan();
}

void Routine::expect_type(NodeId id, const FixedType& type) const {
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

void Routine::run_stretch(Stage& stage, std::vector<Event>* events) {
  Stretch::Plan& plan = plan_of(stage);
  for (size_t k = 0; k < stage.outputs.size(); ++k) {
    const NodeId id = stage.outputs[k];
    expect_type(id, plan.outputs[k]);
    addresses_[id] = stage.output_data[k] = buffers_[id].reserve(bytes_in(plan.outputs[k]));
  }
  plan.schedule.run(stage.input_data, stage.output_data, events);
}

void Routine::run_barrier(Stage& stage, std::vector<Event>* events) {
  const Node& node = graph_[stage.barrier];
  std::ranges::transform(node.operands, stage.operand_data.begin(),
                         [&](NodeId id) { return addresses_[id]; });
  // A body fetches what it needs by itself.
  holder().fetch(stage.operand_data[0]);
  if (const auto* measured = node.op.as<prim::BindSymbol>()) {
    const int64_t value = *static_cast<const int64_t*>(stage.operand_data[0]);
    if (const Bounds range = measured->symbol.bounds(); !range.contains(value)) {
      fail(ErrorKind::InvalidArgument, "the size {} is {}, but must be {}",
           to_string(measured->symbol), value, to_string(range));
    }
    *stage.size = value;
    return;
  }
  const bool condition = *static_cast<const uint8_t*>(stage.operand_data[0]) != 0;
  if (node.op.is<prim::If>()) return run_branch(stage, condition, events);
  run_loop(stage, condition, events);
}

void Routine::run_branch(Stage& stage, bool condition, std::vector<Event>* events) {
  const size_t first_count = stage.bodies[0]->graph_.inputs.size();
  const std::span operands = std::span(stage.operand_data).subspan(1);
  Routine& body = *stage.bodies[condition ? 0 : 1];
  const std::span<const FixedType> types =
      body.start(condition ? operands.first(first_count) : operands.subspan(first_count), events);
  for (size_t k = 0; k < types.size(); ++k) {
    stage.result_data[k] = stage.result_buffers[k].reserve(bytes_in(types[k]));
    if (stage.results[k] < 0) continue;
    expect_type(stage.results[k], types[k]);
    addresses_[stage.results[k]] = stage.result_data[k];
  }
  body.finish(stage.result_data, events);
}

void Routine::run_loop(Stage& stage, bool starts, std::vector<Event>* events) {
  uint8_t goes_on = starts ? 1 : 0;  // An input may hold any byte as true.
  const std::vector<NodeId>& operands = graph_[stage.barrier].operands;
  const size_t first = operands.size() - stage.results.size();
  stage.result_data[0] = &goes_on;
  for (size_t k = 0; k < stage.results.size(); ++k) {
    const TensorType& type = graph_[operands[first + k]].type;
    int64_t bytes = element_size(type.dtype);
    for (const Size& size : type.shape) bytes *= size.substitute(environment_->sizes).value();
    void* carried = stage.result_buffers[k].reserve(bytes);
    holder().fetch(stage.operand_data[first + k]);
    if (bytes > 0) std::memcpy(carried, stage.operand_data[first + k], bytes);
    stage.operand_data[first + k] = stage.result_data[k + 1] = carried;
    if (stage.results[k] >= 0) addresses_[stage.results[k]] = carried;
  }
  const size_t first_event = events != nullptr ? events->size() : 0;
  const std::span carried = std::span(stage.result_data).subspan(1);
  try {
    while (goes_on != 0) {
      if (++environment_->passes > environment_->loop_limit) refuse_endless(*environment_);
      const size_t earlier = events != nullptr ? events->size() : 0;
      stage.bodies[0]->start(std::span(stage.operand_data).subspan(1), events);
      stage.bodies[0]->finish(stage.result_data, events);
      if (earlier > kMostEvents) sum_repeats(*events, first_event, earlier);
    }
    for (const void* result : carried) holder().fetch(result);
  } catch (...) {
    for (const void* result : carried) holder().forget(result);
    throw;
  }
  stage.result_data[0] = nullptr;
}

void Routine::count_nodes(std::map<std::string, int64_t>& counts) const {
  for (const Stage& stage : stages_) {
    if (const Stretch::Plan* plan = stage.stretch ? stage.stretch->latest_plan() : nullptr) {
      for (const auto& [engine, count] : plan->schedule.node_counts()) counts[engine] += count;
    }
    for (const std::unique_ptr<Routine>& body : stage.bodies) body->count_nodes(counts);
  }
}

}  // namespace taper

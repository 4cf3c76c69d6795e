// Scatters and their reductions. Threads own ranges of the result, so that repeated indices need no
// atomics, and sums have the same order on any number of threads.
#include <cstring>

#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/steps/indexed_rows.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// Adds a step that keeps the addressed rows, and puts them back if the call fails.
void save_rows(Planner& planner, const IndexedRows& rows, const Place& whole) {
  planner.keep(rows.buffer);
  const Place saved =
      planner.keep(planner.allocate(whole.dtype, {rows.outer * rows.count * rows.inner}, {0}));
  const auto for_each_row = [=](const Frame& frame, const auto& action) {
    const int64_t bytes = rows.inner * element_size(whole.dtype);
    std::byte* copy = frame.bytes(saved);
    for (int64_t outer = 0; outer < rows.outer; ++outer) {
      for (const int64_t position : rows.positions(frame)) {
        action(frame.bytes(whole) + (((outer * rows.length) + position) * bytes), copy, bytes);
        copy += bytes;
      }
    }
  };
  planner.add_step(
      planner.label("save {} rows", rows.outer * rows.count),
      [=](const Frame& frame) {
        for_each_row(frame,
                     [](void* row, void* copy, int64_t bytes) { std::memcpy(copy, row, bytes); });
      },
      [=](const Frame& frame) {
        for_each_row(frame,
                     [](void* row, void* copy, int64_t bytes) { std::memcpy(row, copy, bytes); });
      });
}

struct ScatterStep {
  Combine combine;
  DType dtype;
  IndexedRows rows;
  Address result;
  Address updates = {};
  /// If the updates are gathered: which rows of `updates` they are, and any weight of each.
  std::optional<IndexedRows> gathered = {};
  std::optional<Address> weights = {};

  /// The updates of one outer index that go to `owned`.
  void scatter(const Frame& frame, int64_t outer, Interval owned) const {
    constexpr int64_t kAtOnce = 512;
    const int64_t row_bytes = rows.inner * element_size(dtype);
    const int32_t* targets = rows.positions(frame).data();
    const int32_t* sources = gathered ? gathered->positions(frame).data() : nullptr;
    std::array<RowMove, kAtOnce> moves;
    for (int64_t first = 0; first < rows.count; first += kAtOnce) {
      const Interval some{first, std::min(first + kAtOnce, rows.count)};
      const size_t count = select_moves(targets, some, owned, moves.data());
      for (RowMove& move : std::span(moves).first(sources != nullptr ? count : 0)) {
        if (weights) move.weight = frame.floats(*weights)[move.from];
        move.from = sources[move.from];
      }
      scatter_rows(combine, dtype, std::span(moves).first(count), rows.inner,
                   frame.bytes(updates) + (outer * rows.count * row_bytes),
                   frame.bytes(result) + (outer * rows.length * row_bytes));
    }
  }

  void operator()(const Frame& frame) const {
    // Each owner reads all the positions, which a few short rows do not repay.
    const int64_t work = rows.count * (rows.inner + 2);
    const int64_t useful =
        std::min({work / (2 * kSmallestTask), rows.length * rows.inner / 1024, 4 + rows.inner});
    const int64_t owners = std::clamp<int64_t>(ceil_div(frame.pool.size(), rows.outer), 1,
                                               std::max<int64_t>(useful, 1));
    frame.for_each_range(rows.outer * owners, work / owners, [&](Interval range, int /*thread*/) {
      for (int64_t task = range.begin; task < range.end; ++task)
        scatter(frame, task / owners, even_share(rows.length, owners, task % owners));
    });
  }
};

[[gnu::cold]] void plan_scatter(Planner& planner, const Group& group, Combine combine, int64_t axis,
                                bool wraps) {
  const Graph& graph = planner.graph();
  const Node& node = graph[group.head()];
  const IndexedRows rows(planner, group.head(), axis, std::span(node.operands).subspan(2), wraps);
  ScatterStep step{combine, node.type.dtype, rows, {}};
  if (group.feeder) {
    const NodeId gather = group.feeder->gathers[0];
    const GatheredRows gathered(planner, gather);
    step.gathered = gathered.rows();
    step.updates = gathered.source();
    for (const NodeId product : group.feeder->nodes) {
      const std::vector<NodeId>& factors = graph[product].operands;
      step.weights = planner.contiguous_address(factors[factors[0] == gather ? 1 : 0]);
    }
  } else {
    step.updates = planner.contiguous_address(node.operands[1]);
  }
  const Place result =
      planner.result_over_operand(group.result(), row_major_order(node.type.rank()));
  step.result = Address::of(result);
  if (planner.is_carried(result)) save_rows(planner, rows, result);
  planner.add_step(planner.label("scatter {}{} into {}", group.feeder ? "gathered " : "",
                                 planner.shape(node.operands[1]), result.shape()),
                   std::move(step));
}

}  // namespace

void plan(Planner& planner, const prim::Scatter& op, const Group& group) {
  if (writes_cache(planner.graph(), group)) return plan_cache_write(planner, op, group);
  plan_scatter(planner, group, op.adds ? Combine::Add : Combine::Replace, op.axis, op.wraps);
}

void plan(Planner& planner, const prim::ScatterReduce& op, const Group& group) {
  constexpr std::array kCombines = {Combine::Multiply, Combine::Min, Combine::Max};
  plan_scatter(planner, group, kCombines[op.kind], op.axis, false);
}

}  // namespace taper::cpu

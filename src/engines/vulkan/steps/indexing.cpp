// Gathers, and the steps that replace part of a tensor.
#include <fmt/format.h>

#include "engines/vulkan/steps/steps.h"

namespace taper::vulkan {
namespace {

/// A tensor with indices into some of its axes.
struct Indexed {
  Place whole;
  int64_t axis;
  bool wraps;
  std::vector<Place> indices;  ///< Of one shape.

  int64_t after() const { return whole.layout.rank() - axis - std::ssize(indices); }
  Dims addressed_sizes() const {
    return {whole.shape().begin() + axis, whole.shape().end() - after()};
  }

  /// With the indices' shape in place of the axes that they address, which become the inner axes.
  Place table() const {
    Layout layout = whole.layout;
    for (size_t k = 0; k < indices.size(); ++k) {
      for (SmallDims* dims : {&layout.shape, &layout.strides})
        std::rotate(dims->begin() + axis, dims->begin() + axis + 1,
                    dims->end() - static_cast<int64_t>(k));
    }
    layout =
        with_unit_axes(with_unit_axes(layout, layout.rank(), 1), axis, indices[0].layout.rank());
    std::ranges::copy(indices[0].shape(), layout.shape.begin() + axis);
    return whole.with(layout);
  }

  Layout spread(const Layout& index) const {
    return with_unit_axes(with_unit_axes(index, index.rank(), after()), 0, axis);
  }

  Launch launch(std::string name, std::string shader, const Place& output,
                const Place& source) const {
    Launch launch{std::move(name),
                  {std::move(shader),
                   {{"kIndices", std::ssize(indices)},
                    {"kWraps", wraps},
                    {"kType", static_cast<int>(whole.dtype)}}},
                  axis + indices[0].layout.rank() + after(),
                  output,
                  {source}};
    for (size_t k = 0; k < indices.size(); ++k) {
      launch.inputs.push_back(indices[k].with(spread(indices[k].layout)));
      launch.parameters.image.at(k) = static_cast<int>(whole.shape()[axis + k]);
    }
    launch.use(whole.dtype);
    launch.failure = "";
    return launch;
  }

  Launch gather(const Place& result) const {
    return launch(
        fmt::format("gather {} from {}", to_string(result.shape()), to_string(whole.shape())),
        "gather", result, table());
  }

  /// For each place that the indices address, the number of the last that does. Other places hold
  /// anything. The indices must be contiguous vectors, as for `scatter`.
  Place find_last_writers(Planner& planner) const {
    const Dims sizes = addressed_sizes();
    const Indexed writers{planner.allocate(DType::Int32, sizes, identity_order(std::ssize(sizes))),
                          0, wraps, indices};
    for (const bool clears : {true, false}) {
      Launch pass = writers.launch(
          fmt::format("{} last writers of {}", clears ? "clear" : "find", to_string(sizes)),
          "last_writers", writers.table(), indices[0]);
      pass.kernel.choices["kClears"] = clears ? 1 : 0;
      pass.counters = {{Layout::contiguous(indices[0].shape())}};
      pass.failure.reset();  // The scatter reports a bad index.
      planner.add(std::move(pass));
    }
    return writers.table();
  }

  /// The indices must be contiguous vectors. If there are several, it takes their last writers.
  Launch scatter(Place updates, bool adds, const std::optional<Place>& last_writers) const {
    const std::string name =
        fmt::format("scatter {} into {}", to_string(updates.shape()), to_string(whole.shape()));
    const int64_t count = updates.shape()[axis];
    updates.layout.shape.push_back(count);
    updates.layout.strides.push_back(updates.strides()[axis]);
    Launch writing = launch(name, "scatter", table(), updates);
    writing.kernel.choices["kAdds"] = adds ? 1 : 0;
    writing.counters = {{spread(Layout::contiguous({count}))}};
    writing.kernel.choices["kMayRepeat"] = last_writers ? 1 : 0;
    if (last_writers) {
      writing.inputs.push_back(last_writers->with(
          with_unit_axes(with_unit_axes(last_writers->layout, 1, after()), 0, axis)));
    }
    return writing;
  }
};

}  // namespace

void plan(Planner& planner, const prim::Gather& op, const Group& group) {
  const Node& node = planner.graph()[group.result()];
  Indexed indexed{planner.place(node.operands[0]), op.axis, op.wraps, {}};
  for (const NodeId id : std::span(node.operands).subspan(1))
    indexed.indices.push_back(planner.place(id));
  planner.add(indexed.gather(planner.result(group.result(), identity_order(node.type.rank()))));
}

void plan(Planner& planner, const prim::Scatter& op, const Group& group) {
  const Node& node = planner.graph()[group.result()];
  const Place whole =
      planner.result_over_operand(group.result(), planner.place(node.operands[0]).layout.order());
  const bool needs_undo = planner.needs_undo(whole);
  const int64_t count = product(planner.shape(node.operands[2]));
  Indexed indexed{whole, op.axis, op.wraps, {}};
  for (const NodeId id : std::span(node.operands).subspan(2)) {
    const Place index = needs_undo ? planner.snapshot(id) : planner.contiguous(id);
    indexed.indices.push_back(index.with({{count}, {1}, index.layout.offset}));
  }
  std::optional<Place> last_writers;
  if (count > 1) {
    // All layers write their caches at the same positions.
    const std::string name =
        fmt::format("last writers {} {} {}", fmt::join(std::span(node.operands).subspan(3), " "),
                    to_string(indexed.addressed_sizes()), op.wraps);
    last_writers =
        planner.derived(node.operands[2], name, [&] { return indexed.find_last_writers(planner); });
  }
  Dims shape = whole.shape();
  shape.erase(shape.begin() + op.axis + 1, shape.end() - indexed.after());
  shape[op.axis] = count;
  if (needs_undo) {
    const Place saved = planner.allocate(whole.dtype, shape, identity_order(std::ssize(shape)));
    planner.add(indexed.gather(saved));
    planner.add_undo(indexed.scatter(saved, false, last_writers));
  }
  planner.add(indexed.scatter(planner.reshaped(node.operands[1], shape), op.adds, last_writers));
}

void plan(Planner& planner, const prim::Update& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.result()].operands;
  const Place part = planner.place(operands[1]);
  const Place whole =
      planner.result_over_operand(group.result(), planner.place(operands[0]).layout.order());
  planner.overwrite(
      whole.with(whole.layout.slice(op.axis, op.start.value(), part.shape()[op.axis], op.step)),
      part);
}

}  // namespace taper::vulkan

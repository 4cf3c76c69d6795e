// Gathers, and the steps that replace part of a tensor.
#include <fmt/core.h>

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

  /// The indices must be contiguous vectors.
  Launch scatter(Place updates, bool adds) const {
    const std::string name =
        fmt::format("scatter {} into {}", to_string(updates.shape()), to_string(whole.shape()));
    const int64_t count = updates.shape()[axis];
    updates.layout.shape.push_back(count);
    updates.layout.strides.push_back(updates.strides()[axis]);
    Launch writing = launch(name, "scatter", table(), updates);
    writing.kernel.choices["kAdds"] = adds ? 1 : 0;
    writing.counters = {{spread(Layout::contiguous({count}))}};
    writing.parameters.k_size = static_cast<int>(count);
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
  Dims shape = whole.shape();
  shape.erase(shape.begin() + op.axis + 1, shape.end() - indexed.after());
  shape[op.axis] = count;
  if (needs_undo) {
    const Place saved = planner.allocate(whole.dtype, shape, identity_order(std::ssize(shape)));
    planner.add(indexed.gather(saved));
    planner.add_undo(indexed.scatter(saved, false));
  }
  planner.add(indexed.scatter(planner.reshaped(node.operands[1], shape), op.adds));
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

#include "engines/cpu/steps/packing.h"

#include "base/elements.h"
#include "base/memory_limit.h"
#include "engines/cpu/steps/gemm.h"
#include "engines/cpu/steps/int16_panels.h"
#include "graph/evaluate.h"

namespace taper::cpu {
namespace {

void pack_all(const PanelPacker& packer, const Dims& offsets, const float* source, float* packed,
              ThreadPool& pool) {
  const Panels& panels = packer.panels();
  const Frame frame{{}, pool};
  frame.for_each_range(
      std::ssize(offsets) * panels.count(), panels.floats() / panels.count(),
      [&](Interval range, int /*thread*/) {
        for (int64_t k = range.begin; k < range.end; ++k) {
          const int64_t matrix = k / panels.count();
          packer.pack(k % panels.count(), source + offsets[matrix],
                      packed + (matrix * panels.floats()) + panels.offset(k % panels.count()));
        }
      });
}

Layout without_leading(const Layout& layout, int64_t axes) {
  return {{layout.shape.begin() + axes, layout.shape.end()},
          {layout.strides.begin() + axes, layout.strides.end()},
          layout.offset};
}

/// A weight as matrices.
struct MatrixSource {
  Planner& planner;
  NodeId id;
  WeightOrder order;
  SimdFacts simd;
  SmallDims shape = planner.shape(id);
  int64_t batch_axes = order.batch_axes(std::ssize(shape));
  int64_t count = order.groups > 0 ? order.groups : product(std::span(shape).first(batch_axes));
  int64_t columns = order.groups > 0 ? shape[0] / order.groups : shape.back();
  Panels panels{product(shape) / (count * columns), columns, simd};

  int64_t floats() const { return count * panels.floats(); }
  int64_t channels() const { return order.groups > 0 ? shape[1] : panels.k(); }
  Format format(std::string_view name) const {
    return {name, {simd.panel_vectors, order.groups, static_cast<int64_t>(order.k_order)}};
  }

  void pack_constant(float* memory) const {
    const Tensor weight = evaluate_constant(planner.graph(), id);
    const Layout stored = order.arrange(Layout::of(weight));
    pack_all(PanelPacker(without_leading(stored, batch_axes), simd),
             leading_offsets(stored, batch_axes), static_cast<const float*>(weight.data()), memory,
             planner.pool());
  }
  /// For as long as it takes to round them.
  Tensor temporary_panels() const {
    Tensor packed(DType::Float32, {floats()});
    pack_constant(static_cast<float*>(packed.mutable_data()));
    return packed;
  }
};

/// A constant that is stored in 16 bits. A convolution's may have a batch norm folded into it.
struct HalfWeight {
  NodeId stored;
  DType dtype;
  std::optional<NodeId> scales;  ///< One for each output.

  static std::optional<HalfWeight> of(const Graph& graph, NodeId id, const WeightOrder& order) {
    const Node& node = graph[id];
    if (!node.is_constant) return std::nullopt;
    std::optional<NodeId> scales;
    if (order.groups > 0 && node.op == prim::Binary{prim::Binary::Mul}) {
      const Shape& shape = graph[node.operands[1]].type.shape;
      if (graph[node.operands[0]].type != node.type || shape[0] != node.type.shape[0] ||
          element_count(shape) != shape[0])
        return std::nullopt;
      id = node.operands[0];
      scales = node.operands[1];
    }
    const std::optional<DType> dtype = widened_from(graph, id);
    return dtype ? std::optional(HalfWeight{id, *dtype, scales}) : std::nullopt;
  }
};

/// Views of a constant's cast, as those views of the constant.
Tensor evaluate_narrow(const Graph& graph, NodeId id) {
  Node node = graph[id];
  if (node.op.is<prim::Cast>()) return evaluate_constant(graph, node.operands[0]);
  const Tensor operand = evaluate_narrow(graph, node.operands[0]);
  node.type.dtype = operand.dtype();
  return evaluate(node, {&operand, 1});
}

PackedMatrices pack_halves(Planner& planner, NodeId id, const HalfWeight& weight,
                           const WeightOrder& order, bool is_gemv) {
  const MatrixSource source{planner, weight.stored, order, planner.machine().simd};
  const Panels& panels = source.panels;
  PackedMatrices packed{
      panels, {}, &half_kernel(weight.dtype, is_gemv), {16, 1, panels.k(), weight.scales ? 4 : 0}};
  packed.address.constant = planner.packed(id, source.format("half panels"), [&] {
    const Tensor halves = evaluate_narrow(planner.graph(), weight.stored);
    const Layout stored = order.arrange(Layout::of(halves));
    const int64_t size = element_size(weight.dtype);
    const PanelPacker packer(without_leading(stored, source.batch_axes), source.simd, size);
    const Dims offsets = leading_offsets(stored, source.batch_axes);
    const std::vector<float> scales =
        weight.scales ? widen<float>(evaluate_constant(planner.graph(), *weight.scales))
                      : std::vector<float>();
    std::byte* const all = planner.allocate_weights(source.count * packed.matrix_bytes());
    planner.pool().for_each(source.count * panels.count(), [&](int64_t index, int /*thread*/) {
      const int64_t matrix = index / panels.count();
      const int64_t panel = index % panels.count();
      const Interval columns = panels.columns(panel);
      std::byte* const to = all + (matrix * packed.matrix_bytes()) + packed.panel_offset(panel);
      if (weight.scales)
        std::copy_n(&scales[(matrix * panels.columns()) + columns.begin], columns.size(),
                    reinterpret_cast<float*>(to));
      packer.pack(panel, static_cast<const std::byte*>(halves.data()) + (offsets[matrix] * size),
                  to + (packed.format.header_bytes() * panels.width(panel)));
    });
    return all;
  });
  return packed;
}

}  // namespace

Layout WeightOrder::arrange(Layout weight) const {
  if (groups == 0) return weight;
  weight.shape[0] /= groups;
  weight.strides.insert(weight.strides.begin(), weight.shape[0] * weight.strides[0]);
  weight.shape.insert(weight.shape.begin(), groups);
  SmallDims axes = row_major_order(weight.rank());
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  if (k_order != KOrder::ChannelsThenTaps)
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end() - 1);
  return weight.permute(axes);
}

Dims leading_offsets(const Layout& layout, int64_t axes) {
  require_memory(static_cast<double>(product(std::span(layout.shape).first(axes))),
                 sizeof(BatchItem));
  Dims offsets = {0};
  for (int64_t axis = 0; axis < axes; ++axis) {
    Dims longer;
    for (const int64_t outer : offsets) {
      for (int64_t k = 0; k < layout.shape[axis]; ++k)
        longer.push_back(outer + (k * layout.strides[axis]));
    }
    offsets = std::move(longer);
  }
  return offsets;
}

PackedMatrices pack_matrices(Planner& planner, NodeId id, const WeightOrder& order,
                             const SimdFacts& simd) {
  const MatrixSource matrices{planner, id, order, simd};
  if (planner.graph()[id].is_constant) {
    return {matrices.panels,
            {planner.packed_floats(id, matrices.format("panels"), matrices.floats(),
                                   [&](float* memory) { matrices.pack_constant(memory); })}};
  }
  const Place source = planner.place(id);
  const Place packed = planner.allocate_floats(matrices.floats());
  const Layout stored = order.arrange(source.layout);
  planner.add_step(planner.label("pack {}", source.shape()),
                   [=, packer = PanelPacker(without_leading(stored, matrices.batch_axes), simd),
                    offsets = leading_offsets(stored, matrices.batch_axes)](const Frame& frame) {
                     pack_all(packer, offsets, static_cast<const float*>(frame.base(source)),
                              frame.floats(packed), frame.pool);
                   });
  return {matrices.panels, Address::of(packed)};
}

std::optional<PackedMatrices> pack_rounded(Planner& planner, NodeId id, const WeightOrder& order,
                                           const SimdFacts& simd, int64_t rows) {
  if (!planner.allows_fp16() || !planner.graph()[id].is_constant ||
      order.k_order != KOrder::TapsThenChannels)
    return std::nullopt;
  const MatrixSource source{planner, id, order, simd};
  const Int16Shape shape{source.panels, source.count, source.channels(), kLongestInt16Group};
  if (!int16_pays(planner.machine(), shape, rows)) return std::nullopt;
  return pack_int16(planner, id, source.format("int16 panels"), shape, simd,
                    [&] { return source.temporary_panels(); });
}

PackedMatrices pack_for_gemm(Planner& planner, NodeId id, const WeightOrder& order, int64_t rows) {
  const SimdFacts& simd = planner.machine().simd;
  std::optional<HalfWeight> half = HalfWeight::of(planner.graph(), id, order);
  if (half && half->dtype == DType::Float16 && !simd.widens_float16) half.reset();
  // Where int16 only saves memory traffic, a weight of 16 bits has nothing to gain.
  if (!half || planner.machine().int16_speed > 1) {
    if (const auto rounded = pack_rounded(planner, id, order, simd, rows)) return *rounded;
  }
  if (half)
    return pack_halves(planner, id, *half, order, order.groups == 0 && rows <= kMaxGemvRows);
  return pack_matrices(planner, id, order, simd);
}

}  // namespace taper::cpu

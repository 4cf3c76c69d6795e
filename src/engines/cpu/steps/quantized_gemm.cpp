#include "engines/cpu/steps/quantized_gemm.h"

#include <cstring>

#include "engines/cpu/steps/requantizer.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

constexpr int64_t kQuantParamsBytes = sizeof(QuantParams);

/// For each region and matrix, the sum of each column's weights over the taps inside the image.
std::vector<float> sum_regions(const QuantizedGemm& product, int64_t tap_terms) {
  const auto& [panels, packed] = product.weights;
  const Tiling& tiling = product.tiling;
  const int64_t columns = panels.padded_columns();
  const int64_t taps = packed.format.terms() / tap_terms;
  std::vector<float> sums(product.batch.size() * tiling.regions * columns);
  float* row = sums.data();
  for (const std::span<const Run> runs : tiling.region_runs()) {
    for (const BatchItem& item : product.batch) {
      for (const Run& run : runs) {
        for (int64_t tap = run.k / tap_terms; tap < (run.k + run.length) / tap_terms; ++tap) {
          const float* own = packed.tap_sums + (((item.matrix * taps) + tap) * columns);
          std::transform(row, row + columns, own, row, std::plus());
        }
      }
      row += columns;
    }
  }
  return sums;
}

/// Rows of bytes with room for `terms`. What lies beyond their own is multiplied by zero.
Place byte_rows(Planner& planner, NodeId id, int64_t terms) {
  const Dims shape = planner.shape(id);
  if (shape[1] == terms) return planner.in_rows(id);
  const Place padded = planner.allocate(DType::UInt8, {shape[0], terms}, {0, 1});
  planner.copy(padded.with(padded.layout.slice(1, 0, shape[1])), planner.place(id));
  return padded;
}

/// The same of a `FakeQuantize`, with each row's affine before it.
Place quantized_rows(Planner& planner, NodeId id, int64_t terms) {
  const Node& node = planner.graph()[id];
  const prim::FakeQuantize op = *node.op.as<prim::FakeQuantize>();
  const Place floats = planner.contiguous(node.operands[0]);
  const Place whole =
      planner.allocate(DType::UInt8, {floats.shape()[0], kQuantParamsBytes + terms}, {0, 1});
  const Place bytes = whole.with(whole.layout.slice(1, kQuantParamsBytes, terms));
  planner.add_step("quantize " + to_string(floats.shape()), [=](const Frame& frame) {
    const size_t length = floats.shape()[1];
    const int64_t rows = floats.shape()[0];
    const float* x = frame.floats(floats);
    const QuantParams shared =
        op.axis == 0 ? dynamic_quant_params(op, {x, rows * length}) : QuantParams();
    frame.for_each_range(rows, floats.shape()[1], [&](Interval range, int /*thread*/) {
      for (int64_t k = range.begin; k < range.end; ++k) {
        const std::span row(x + (k * length), length);
        const QuantParams affine = op.axis == 0 ? shared : dynamic_quant_params(op, row);
        auto* out = frame.integers(bytes) + (k * bytes.strides()[0]);
        std::memcpy(out - kQuantParamsBytes, &affine, kQuantParamsBytes);
        quantize_floats(row.data(), {affine, 0, static_cast<int32_t>(op.steps)}, {out, length});
      }
    });
  });
  return bytes;
}

void add_weight_only_gemv(Planner& planner, const std::string& name, const Place& input,
                          QuantizedMatrices weights, Destination to) {
  const WeightFormat format = weights.packed.format;
  const int64_t stride = format.terms() + format.groups;
  const int64_t rows = input.shape()[0];
  const Place prepared = planner.allocate_floats(rows * stride);
  const Tiling tiling = tile_matrix(rows, format.terms(), stride, to.output.shape()[1]);
  Blocking blocking = choose_blocking(planner.machine(), tiling, weights.panels, 1);
  planner.add_step(name, [=, tile = tiling.tiles[0], weights = std::move(weights),
                          to = std::move(to), blocking = std::move(blocking)](const Frame& frame) {
    for (int64_t row = 0; row < rows; ++row) {
      prepare_gemv_row(
          format,
          {frame.floats(input) + (row * input.strides()[0]), static_cast<size_t>(input.shape()[1])},
          frame.floats(prepared) + (row * stride));
    }
    frame.pool.for_each(blocking.count(), [&](int64_t task, int /*thread*/) {
      const Interval range = blocking.panels(task, weights.panels);
      for (int64_t panel = range.begin; panel < range.end; ++panel) {
        const int64_t column = weights.panels.columns(panel).begin;
        weight_only_gemv(tile, frame.floats(prepared), weights.panel(0, panel),
                         to.delivery(frame, column, column));
      }
    });
  });
}

/// `multiply` takes each panel of each task, with the panel's first column.
void add_byte_step(Planner& planner, const std::string& name, QuantizedGemm product,
                   auto multiply) {
  Blocking blocking = choose_blocking(planner.machine(), product.tiling, product.weights.panels,
                                      std::ssize(product.batch));
  planner.add_step(name, [product = std::move(product), blocking = std::move(blocking),
                          multiply = std::move(multiply)](const Frame& frame) {
    const auto& [tiling, input, weights, batch, to] = product;
    frame.pool.for_each(std::ssize(batch) * blocking.count(), [&](int64_t task, int /*thread*/) {
      const BatchItem& item = batch[task / blocking.count()];
      const Interval range = blocking.panels(task, weights.panels);
      for (int64_t panel = range.begin; panel < range.end; ++panel) {
        multiply(frame,
                 {tiling.range(blocking.tiles(task)), tiling.runs.data(),
                  weights.panel(item.matrix, panel), frame.integers(input) + item.input},
                 to, item, weights.panels.columns(panel).begin);
      }
    });
  });
}

}  // namespace

void add_weight_only_gemm(Planner& planner, const std::string& name, QuantizedGemm product) {
  const Machine& machine = planner.machine();
  Blocking blocking =
      choose_blocking(machine, product.tiling, product.weights.panels, std::ssize(product.batch));
  blocking.depth = round_up(blocking.depth, product.weights.packed.format.values_per_word());
  const int64_t room = blocking.depth * machine.simd.panel_vectors * machine.simd.lanes;
  const Place scratch = planner.allocate_floats(machine.threads * room);
  planner.add_step(
      name, [=, product = std::move(product), blocking = std::move(blocking)](const Frame& frame) {
        const auto& [tiling, input, weights, batch, to] = product;
        const int64_t terms = weights.panels.depth();
        frame.pool.for_each(std::ssize(batch) * blocking.count(), [&](int64_t task, int thread) {
          const BatchItem& item = batch[task / blocking.count()];
          const Interval range = blocking.panels(task, weights.panels);
          float* widened = frame.floats(scratch) + (thread * room);
          for (int64_t first = 0; first < terms; first += blocking.depth) {
            const Interval depth{first, std::min(first + blocking.depth, terms)};
            for (int64_t panel = range.begin; panel < range.end; ++panel) {
              const Interval columns = weights.panels.columns(panel);
              widen_panel(weights.panel(item.matrix, panel), depth, widened);
              gemm_microkernel({.tiles = tiling.range(blocking.tiles(task)),
                                .runs = tiling.runs.data(),
                                .depth = depth,
                                .columns = columns.size(),
                                .input = frame.floats(input) + item.input,
                                .panel = widened,
                                .output = frame.floats(to.output) + item.output + columns.begin,
                                .accumulates = first > 0,
                                .bias = to.bias_at(frame, item.bias + columns.begin),
                                .epilogue = depth.end == terms ? &to.epilogue : nullptr,
                                .residual = to.residual_at(frame, item.output + columns.begin),
                                .panel_start = first});
            }
          }
        });
      });
}

void add_int8_gemm(Planner& planner, const std::string& name, QuantizedGemm product,
                   const Group& group, int64_t tap_terms) {
  const Graph& graph = planner.graph();
  const Panels& panels = product.weights.panels;
  const int64_t padded = panels.padded_columns();
  const int64_t slots = padded * std::ssize(product.batch);
  std::vector<float> sums = sum_regions(product, tap_terms);
  if (!group.rounding) {
    auto multiply = [=, affine = uint8_params(graph, graph[group.head()].operands[0]),
                     sums = std::move(sums)](const Frame& frame, const Int8Gemm& part,
                                             const Destination& to, const BatchItem& item,
                                             int64_t column) {
      int8_gemm(part, {affine ? &*affine : nullptr, &sums[(item.matrix * padded) + column], slots},
                to.delivery(frame, item.output + column, item.bias + column));
    };
    return add_byte_step(planner, name, std::move(product), std::move(multiply));
  }
  const int64_t columns = panels.columns(panels.count() - 1).end;
  Dims channels(slots);
  for (int64_t slot = 0; slot < slots; ++slot)
    channels[slot] = slot % padded < columns ? (slot / padded * columns) + (slot % padded) : -1;
  auto multiply = [=, requantizer = Requantizer(graph, group, channels, std::move(sums))](
                      const Frame& frame, const Int8Gemm& part, const Destination& to,
                      const BatchItem& item, int64_t column) {
    int8_gemm(part,
              requantizer.at(frame, to, item.output + column, (item.matrix * padded) + column));
  };
  add_byte_step(planner, name, std::move(product), std::move(multiply));
}

void plan_quantized_matmul(Planner& planner, const QuantizedWeight& weight, const Group& group) {
  const NodeId left = planner.graph()[group.head()].operands[0];
  const int64_t rows = planner.shape(left)[0];
  QuantizedMatrices weights = pack_quantized(planner, weight, 0, std::identity(), group.is_int8);
  const int64_t terms = group.is_int8 ? weights.packed.format.terms() : weight.terms();
  const std::string name = fmt::format(
      "{} x int{} matmul {} x {}", group.is_int8 ? "int8" : "float", weights.packed.format.bits,
      to_string(planner.shape(left)), to_string(planner.shape(weight.id())));
  const std::optional<QuantParams> affine = uint8_params(planner.graph(), left);
  const Place input = !group.is_int8 ? planner.in_rows(left)
                      : affine       ? byte_rows(planner, planner.graph()[left].operands[0], terms)
                                     : quantized_rows(planner, left, terms);
  Destination to(planner, group, group.bias, {0, 1});
  if (!group.is_int8 && rows <= kMaxGemvRows)
    return add_weight_only_gemv(planner, name, input, std::move(weights), std::move(to));
  QuantizedGemm product{tile_matrix(rows, terms, input.strides()[0], weight.channels()),
                        input,
                        std::move(weights),
                        {BatchItem()},
                        std::move(to)};
  if (!group.is_int8) return add_weight_only_gemm(planner, name, std::move(product));
  add_int8_gemm(planner, name, std::move(product), group, terms);
}

void plan(Planner& planner, const prim::FakeQuantize& op, const Group& group) {
  const Place x = planner.contiguous(planner.graph()[group.head()].operands[0]);
  const Dims order = identity_order(x.layout.rank());
  const Place bytes = planner.allocate(DType::UInt8, x.shape(), order);
  const Place out = planner.result(group.result(), order);
  const int64_t length = product(std::span(x.shape()).subspan(op.axis));
  planner.add_step("fake_quantize " + to_string(x.shape()), [=](const Frame& frame) {
    frame.for_each_range(
        x.layout.element_count() / length, length, [&](Interval blocks, int /*thread*/) {
          for (int64_t start = blocks.begin * length; start < blocks.end * length;
               start += length) {
            const std::span steps(static_cast<uint8_t*>(frame.base(bytes)) + start, length);
            const QuantParams affine =
                dynamic_quant_params(op, {frame.floats(x) + start, steps.size()});
            quantize_floats(frame.floats(x) + start, {affine, 0, static_cast<int32_t>(op.steps)},
                            steps);
            dequantize_bytes(steps.data(), affine, {frame.floats(out) + start, steps.size()});
          }
        });
  });
}

}  // namespace taper::cpu

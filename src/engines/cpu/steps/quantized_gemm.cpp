#include "engines/cpu/steps/quantized_gemm.h"

#include <cstring>

#include "engines/cpu/steps/requantizer.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

constexpr int64_t kQuantParamsBytes = sizeof(QuantParams);

/// For each region and matrix, the sum of each column's weights over the taps inside the image.
std::vector<float> sum_regions(const QuantizedGemm& gemm, int64_t tap_length) {
  const auto& [panels, packed] = gemm.weights;
  const Tiling& tiling = *gemm.tiling;
  const int64_t columns = panels.padded_columns();
  const int64_t taps = packed.format.k_size() / tap_length;
  std::vector<float> sums(gemm.batch.size() * tiling.regions.size() * columns);
  float* row = sums.data();
  for (const Tiling::Region& region : tiling.regions) {
    for (const BatchItem& item : gemm.batch) {
      for (const Run& run : tiling.runs_of(region)) {
        for (int64_t tap = run.k / tap_length; tap < (run.k + run.length) / tap_length; ++tap) {
          const float* own = packed.tap_sums + (((item.matrix * taps) + tap) * columns);
          std::transform(row, row + columns, own, row, std::plus());
        }
      }
      row += columns;
    }
  }
  return sums;
}

/// Rows of uint8 with room for `k_size` elements. What lies beyond their own is multiplied by zero.
Place uint8_rows(Planner& planner, NodeId id, int64_t k_size) {
  const SmallDims shape = planner.shape(id);
  if (shape[1] == k_size) return planner.in_rows(id);
  const Place padded = planner.allocate(DType::UInt8, {shape[0], k_size}, {0, 1});
  planner.copy(padded.with(padded.layout.slice(1, 0, shape[1])), planner.place(id));
  return padded;
}

/// The same of a `FakeQuantize`, with each row's `QuantParams` before it.
Place quantized_rows(Planner& planner, NodeId id, int64_t k_size) {
  const Node& node = planner.graph()[id];
  const prim::FakeQuantize op = *node.op.as<prim::FakeQuantize>();
  const Place floats = planner.contiguous(node.operands[0]);
  const Place whole =
      planner.allocate(DType::UInt8, {floats.shape()[0], kQuantParamsBytes + k_size}, {0, 1});
  const Place bytes = whole.with(whole.layout.slice(1, kQuantParamsBytes, k_size));
  planner.add_step(planner.label("quantize {}", floats.shape()), [=](const Frame& frame) {
    const size_t length = floats.shape()[1];
    const int64_t rows = floats.shape()[0];
    const float* x = frame.floats(floats);
    const QuantParams shared =
        op.axis == 0 ? dynamic_quant_params(op, {x, rows * length}) : QuantParams();
    frame.for_each_range(rows, floats.shape()[1], [&](Interval range, int /*thread*/) {
      for (int64_t k = range.begin; k < range.end; ++k) {
        const std::span row(x + (k * length), length);
        const QuantParams params = op.axis == 0 ? shared : dynamic_quant_params(op, row);
        auto* out = frame.integers(bytes) + (k * bytes.strides()[0]);
        std::memcpy(out - kQuantParamsBytes, &params, kQuantParamsBytes);
        quantize_floats(row.data(), {params, 0, static_cast<int32_t>(op.steps)}, {out, length});
      }
    });
  });
  return bytes;
}

void add_weight_only_gemv(Planner& planner, const std::string& name, const Place& input,
                          const QuantizedMatrices& weights, Destination to) {
  const WeightFormat format = weights.packed.format;
  const int64_t stride = format.k_size() + format.groups;
  const int64_t rows = input.shape()[0];
  const Place prepared = planner.allocate_floats(rows * stride);
  const Tiling& tiling =
      planner.tilings().of_matrix(rows, format.k_size(), stride, to.output.shape()[1]);
  Blocking blocking = choose_blocking(planner.machine(), tiling, weights.panels, 1);
  planner.add_step(name, [=, tile = tiling.tiles[0], to = std::move(to),
                          blocking = std::move(blocking)](const Frame& frame) {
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
                         to.float_output(frame, column, column));
      }
    });
  });
}

/// `multiply` takes each panel of each task, with the panel's first column.
void add_int8_step(Planner& planner, const std::string& name, QuantizedGemm gemm, auto multiply) {
  Blocking blocking =
      choose_blocking(planner.machine(), *gemm.tiling, gemm.weights.panels, std::ssize(gemm.batch));
  planner.add_step(name, [gemm = std::move(gemm), blocking = std::move(blocking),
                          multiply = std::move(multiply)](const Frame& frame) {
    const auto& [tiling, input, weights, batch, to] = gemm;
    frame.pool.for_each(std::ssize(batch) * blocking.count(), [&](int64_t task, int /*thread*/) {
      const BatchItem& item = batch[task / blocking.count()];
      const Interval range = blocking.panels(task, weights.panels);
      for (int64_t panel = range.begin; panel < range.end; ++panel) {
        multiply(frame,
                 {tiling->range(blocking.tiles(task)), tiling->runs.data(),
                  weights.panel(item.matrix, panel), frame.integers(input) + item.input},
                 to, item, weights.panels.columns(panel).begin);
      }
    });
  });
}

}  // namespace

void add_weight_only_gemm(Planner& planner, const std::string& name, QuantizedGemm gemm) {
  const Machine& machine = planner.machine();
  Blocking blocking =
      choose_blocking(machine, *gemm.tiling, gemm.weights.panels, std::ssize(gemm.batch));
  blocking.k = round_up(blocking.k, gemm.weights.packed.format.values_per_word());
  const int64_t room = blocking.k * machine.simd.panel_vectors * machine.simd.lanes;
  const Place scratch = planner.allocate_floats(machine.threads * room);
  planner.add_step(
      name, [=, gemm = std::move(gemm), blocking = std::move(blocking)](const Frame& frame) {
        const auto& [tiling, input, weights, batch, to] = gemm;
        const int64_t k_size = weights.panels.k();
        frame.pool.for_each(std::ssize(batch) * blocking.count(), [&](int64_t task, int thread) {
          const BatchItem& item = batch[task / blocking.count()];
          const Interval range = blocking.panels(task, weights.panels);
          float* widened = frame.floats(scratch) + (thread * room);
          for (int64_t first = 0; first < k_size; first += blocking.k) {
            const Interval k_range{first, std::min(first + blocking.k, k_size)};
            for (int64_t panel = range.begin; panel < range.end; ++panel) {
              const Interval columns = weights.panels.columns(panel);
              dequantize_panel(weights.panel(item.matrix, panel), k_range, widened);
              gemm_microkernel({.tiles = tiling->range(blocking.tiles(task)),
                                .runs = tiling->runs.data(),
                                .k_range = k_range,
                                .columns = columns.size(),
                                .input = frame.floats(input) + item.input,
                                .panel = widened,
                                .output = frame.floats(to.output) + item.output + columns.begin,
                                .accumulates = first > 0,
                                .bias = to.bias_at(frame, item.bias + columns.begin),
                                .epilogue = k_range.end == k_size ? &to.epilogue : nullptr,
                                .residual = to.residual_at(frame, item.output + columns.begin),
                                .panel_start = first});
            }
          }
        });
      });
}

void add_int8_gemm(Planner& planner, const std::string& name, QuantizedGemm gemm,
                   const Group& group, int64_t tap_length) {
  const Graph& graph = planner.graph();
  const Panels& panels = gemm.weights.panels;
  const int64_t padded = panels.padded_columns();
  const int64_t slots = padded * std::ssize(gemm.batch);
  if (!group.quantizer) {
    const std::vector<float>& sums =
        planner.cached(group.head(), {"weight sums", gemm.tiling->taps},
                       [&] { return sum_regions(gemm, tap_length); });
    auto multiply = [=, &sums, params = uint8_params(graph, graph[group.head()].operands[0])](
                        const Frame& frame, const Int8Gemm& part, const Destination& to,
                        const BatchItem& item, int64_t column) {
      int8_gemm(part, {params ? &*params : nullptr, &sums[(item.matrix * padded) + column], slots},
                to.float_output(frame, item.output + column, item.bias + column));
    };
    return add_int8_step(planner, name, std::move(gemm), std::move(multiply));
  }
  const Requantizer& requantizer =
      planner.cached(group.head(), {"requantizer", gemm.tiling->taps}, [&] {
        const int64_t columns = panels.columns();
        Dims channels(slots);
        for (int64_t slot = 0; slot < slots; ++slot)
          channels[slot] =
              slot % padded < columns ? (slot / padded * columns) + (slot % padded) : -1;
        return Requantizer(graph, group, channels, sum_regions(gemm, tap_length));
      });
  auto multiply = [=, &requantizer](const Frame& frame, const Int8Gemm& part, const Destination& to,
                                    const BatchItem& item, int64_t column) {
    int8_gemm(part,
              requantizer.at(frame, to, item.output + column, (item.matrix * padded) + column));
  };
  add_int8_step(planner, name, std::move(gemm), std::move(multiply));
}

void plan_quantized_matmul(Planner& planner, const QuantizedWeight& weight, const Group& group) {
  const NodeId left = planner.graph()[group.head()].operands[0];
  const int64_t rows = planner.shape(left)[0];
  const QuantizedMatrices weights = pack_quantized(planner, weight, {}, group.is_int8);
  const int64_t k_size = group.is_int8 ? weights.packed.format.k_size() : weight.k_size();
  const std::string name =
      planner.label("{} x int{} matmul {} x {}", group.is_int8 ? "int8" : "float",
                    weights.packed.format.bits, planner.shape(left), planner.shape(weight.id()));
  const std::optional<QuantParams> params = uint8_params(planner.graph(), left);
  const Place input = !group.is_int8 ? planner.in_rows(left)
                      : params ? uint8_rows(planner, planner.graph()[left].operands[0], k_size)
                               : quantized_rows(planner, left, k_size);
  Destination to(planner, group, group.bias, {0, 1});
  if (!group.is_int8 && rows <= kMaxGemvRows)
    return add_weight_only_gemv(planner, name, input, weights, std::move(to));
  QuantizedGemm gemm{
      &planner.tilings().of_matrix(rows, k_size, input.strides()[0], weight.channels()),
      input,
      weights,
      {BatchItem()},
      std::move(to)};
  if (!group.is_int8) return add_weight_only_gemm(planner, name, std::move(gemm));
  add_int8_gemm(planner, name, std::move(gemm), group, k_size);
}

void plan(Planner& planner, const prim::FakeQuantize& op, const Group& group) {
  const Place x = planner.contiguous(planner.graph()[group.head()].operands[0]);
  const SmallDims order = row_major_order(x.layout.rank());
  const Place bytes = planner.allocate(DType::UInt8, x.shape(), order);
  const Place out = planner.result(group.result(), order);
  const int64_t length = product(std::span(x.shape()).subspan(op.axis));
  planner.add_step(planner.label("fake_quantize {}", x.shape()), [=](const Frame& frame) {
    frame.for_each_range(
        x.layout.element_count() / length, length, [&](Interval blocks, int /*thread*/) {
          for (int64_t start = blocks.begin * length; start < blocks.end * length;
               start += length) {
            const std::span steps(static_cast<uint8_t*>(frame.base(bytes)) + start, length);
            const QuantParams params =
                dynamic_quant_params(op, {frame.floats(x) + start, steps.size()});
            quantize_floats(frame.floats(x) + start, {params, 0, static_cast<int32_t>(op.steps)},
                            steps);
            dequantize_uint8(steps.data(), params, {frame.floats(out) + start, steps.size()});
          }
        });
  });
}

}  // namespace taper::cpu

#include "quantize/calibrate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantize/input_model.h"
#include "quantize/substitute.h"

namespace taper {
namespace {

/// For the statistics and the float weights of the layers in one pass over the samples.
constexpr int64_t kPassBytes = int64_t{512} << 20;

/// Weights that are treated together: those that read one norm, or else a single one.
using Unit = std::vector<size_t>;

/// The noise from rounding either factor of a product goes as sum(x^2 / s^2) * sum(w^2 * s^2),
/// which is least for s^2 = x / w. The factors are kept near 1.
std::vector<float> smoothing_for(const Moments& moments, const std::vector<Tensor>& matrices) {
  constexpr float kLargest = 16;
  std::vector<float> factors = moments.mean_squares();
  const size_t columns = factors.size();
  std::vector<double> squares(columns);
  for (const Tensor& matrix : matrices) {
    const std::span<const float> values = matrix.values<float>();
    for (size_t first = 0; first < values.size(); first += columns) {
      for (size_t k = 0; k < columns; ++k)
        squares[k] += double{values[first + k]} * values[first + k];
    }
  }
  double logs = 0;
  double count = 0;
  for (size_t k = 0; k < columns; ++k) {
    factors[k] = static_cast<float>(std::pow(factors[k] / squares[k], 0.25));
    logs += std::isnormal(factors[k]) ? std::log(factors[k]) : 0;
    count += std::isnormal(factors[k]) ? 1 : 0;
  }
  const auto typical = static_cast<float>(std::exp(logs / count));
  for (float& factor : factors)
    factor = std::isnormal(factor) ? std::clamp(factor / typical, 1 / kLargest, kLargest) : 1;
  return factors;
}

class Calibrator {
 public:
  Calibrator(const Method& method, const Samples& samples, const std::vector<Weight>& weights,
             Recipe uncalibrated, const Target& target, ThreadPool& pool,
             const std::function<void(double)>& progress)
      : method_(method),
        samples_(samples),
        weights_(weights),
        recipe_(std::move(uncalibrated)),
        target_(target),
        pool_(pool),
        progress_(progress) {}

  Recipe run() {
    const std::vector<std::vector<Unit>> passes = plan_passes();
    for (const std::vector<Unit>& units : passes) {
      const double share = 1 / static_cast<double>(passes.size());
      Collectors collectors = collect(units, share / 2);
      for (const Unit& unit : units) {
        treat_unit(unit, collectors.at(source_of(unit[0])).moments.finish(kernel_));
        advance(share / 2 / static_cast<double>(units.size()));
      }
    }
    return std::move(recipe_);
  }

 private:
  /// Tells apart the rows that layers read: by their inputs, and for windows by the layer itself.
  using Source = std::vector<std::pair<NodeId, NodeId>>;
  struct Collector {
    std::vector<const Layer*> layers;
    MomentCollector moments;
  };
  using Collectors = std::map<Source, Collector>;

  /// A body's values cannot be watched. And errors that make up for each other in a matmul would
  /// only be larger where the same table is looked up.
  std::vector<const Layer*> watched_layers(size_t weight) const {
    if (weights_[weight].has(Layer::Lookup)) return {};
    std::vector<const Layer*> layers;
    for (const Layer& layer : weights_[weight].layers) {
      if (layer.graph == &method_.graph && MomentCollector::takes(layer)) layers.push_back(&layer);
    }
    return layers;
  }

  Source source_of(size_t weight) const {
    Source source;
    for (const Layer* layer : watched_layers(weight)) {
      const bool is_plain = layer->kind == Layer::Linear && layer->weight_operand == 1;
      source.emplace_back(layer->input(), is_plain ? -1 : layer->id);
    }
    return source;
  }

  std::vector<std::vector<Unit>> plan_passes() const {
    const int64_t budget = std::min(kPassBytes, memory_limit() / 8);
    std::vector<std::vector<Unit>> passes;
    int64_t room = 0;
    for (size_t k = 0; k < weights_.size(); ++k) {
      const Weight& weight = weights_[k];
      const Unit unit = weight.norm_readers.empty() ? Unit{k} : weight.norm_readers;
      if (unit[0] != k || watched_layers(k).empty()) continue;
      int64_t bytes = MomentCollector::footprint(weight.columns);
      for (const size_t each : unit) bytes += 4 * weights_[each].rows * weight.columns;
      if (bytes > room) {
        passes.emplace_back();
        room = budget;
      }
      room -= bytes;
      passes.back().push_back(unit);
    }
    return passes;
  }

  Collectors collect(const std::vector<Unit>& units, double share) {
    Collectors collectors;
    Recipe so_far = recipe_;
    for (const Unit& unit : units) {
      for (const size_t k : unit) so_far[k].format = WeightFormat::Original;
      const Source source = source_of(unit[0]);
      if (!collectors.contains(source))
        collectors.emplace(
            source, Collector{watched_layers(unit[0]), MomentCollector(weights_[unit[0]].columns)});
    }
    std::vector<NodeId> watched;
    for (const auto& [source, collector] : collectors) {
      for (const Layer* layer : collector.layers) watched.push_back(layer->input());
    }
    Graph graph = Substitution(weights_, so_far, target_)
                      .apply(method_.graph, probe_outputs(method_, watched));
    const double end = done_ + share;
    samples_.observe(probe_method(method_, std::move(graph)), [&](const auto& values) {
      auto value = values.begin();
      for (auto& [source, collector] : collectors) {
        for (const Layer* layer : collector.layers)
          collector.moments.add(*layer, *value++, kernel_);
      }
      advance(share / static_cast<double>(samples_.size()));
    });
    done_ = end;
    return collectors;
  }

  void treat_unit(const Unit& unit, const Moments& moments) {
    std::vector<Tensor> matrices;
    bool has_bias = true;
    for (const size_t k : unit) {
      matrices.push_back(weights_[k].matrix());
      has_bias = has_bias && std::ranges::all_of(weights_[k].layers, [](const Layer& layer) {
                   return layer.biased.has_value();
                 });
    }
    const std::vector<float> smoothing = weights_[unit[0]].norm_readers.empty()
                                             ? std::vector<float>()
                                             : smoothing_for(moments, matrices);
    const std::optional<InputModel> inputs = model_inputs(moments, smoothing, has_bias, pool_);
    for (size_t k = 0; inputs && k < unit.size(); ++k) {
      Treatment& treatment = recipe_[unit[k]];
      treatment = treat(weights_[unit[k]], smoothed(matrices[k], smoothing), *inputs,
                        treatment.int4 ? WeightFormat::Int4 : WeightFormat::Int8, target_, pool_);
      treatment.smoothing = smoothing;
    }
  }

  void advance(double share) { progress_(done_ += share); }

  const Method& method_;
  const Samples& samples_;
  const std::vector<Weight>& weights_;
  Recipe recipe_;
  const Target& target_;
  ThreadPool& pool_;
  const std::function<void(double)>& progress_;
  GramKernel kernel_;
  double done_ = 0;
};

}  // namespace

Recipe calibrate(const Method& method, const Samples& samples, const std::vector<Weight>& weights,
                 const Recipe& uncalibrated, const Target& target, ThreadPool& pool,
                 const std::function<void(double)>& progress) {
  return Calibrator(method, samples, weights, uncalibrated, target, pool, progress).run();
}

}  // namespace taper

#include "quantize/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "passes/optimize.h"
#include "quantize/calibrate.h"
#include "quantize/input_model.h"
#include "quantize/mix.h"
#include "quantize/static_activations.h"
#include "quantize/substitute.h"
#include "quantize/summary.h"
#include "quantize/trials.h"

namespace taper {
namespace {

/// Above this `error_of_spread`, int8 is not doing as well as it can on most models.
constexpr double kHarmlessError = 0.08;
/// First some small weights that each do a little harm, and then one that does much.
constexpr std::array<CulpritRule, 2> kCulpritRules = {{{0.02, 0.03}, {0.25, 0.4}}};
/// Activations then get 16 bits if 8 make the error this many times as large.
constexpr double kHarmfulGrowth = 2;
/// What static activations may add to it.
constexpr double kMostStaticError = 0.3;
/// Runs of the model that tell the report which layers matter.
constexpr size_t kProbesForReport = 12;
constexpr int64_t kCallsInProbe = 2;

/// Whether a linear layer gives a score for each row of an embedding, as a language model's does.
bool predicts_tokens(const std::vector<Weight>& weights) {
  return std::ranges::any_of(weights, [&](const Weight& table) {
    return table.has(Layer::Lookup) && table.rows > table.columns &&
           std::ranges::any_of(weights, [&](const Weight& head) {
             return head.has(Layer::Linear) && head.rows == table.rows &&
                    head.columns == table.columns;
           });
  });
}

/// A way to quantize the model, and how well it does.
struct Candidate {
  Recipe recipe;
  int64_t activation_bits = 32;
  Deviation deviation = {};
  bool is_calibrated = false;
  Sensitivities sensitivities = {};  ///< Empty unless they were measured.
  /// The method that takes the samples, if it has static activations.
  std::optional<Method> static_method = {};
};

class Quantizer {
 public:
  Quantizer(std::vector<Method> methods, const CompileOptions& options,
            std::vector<std::string>& warnings)
      : exact_(std::move(methods)),
        options_(options),
        warnings_(warnings),
        target_(options.backend),
        samples_(options.calibration, exact_),
        trials_(exact_, samples_),
        weights_(find_weights(exact_, layer_choice(), warnings)) {}

  QuantizationReport run(std::vector<Method>& methods) {
    if (weights_.empty()) {
      warnings_.emplace_back(
          "nothing was quantized: no layer is left that has a learned float weight of 1024 "
          "elements or more");
      return {};
    }
    Candidate best = settled({round_without_data()});
    if (has_samples()) best = calibrated_if_better(std::move(best));
    if (options_.max_error) {
      best = within_limit(std::move(best), *options_.max_error);
    } else if (has_samples()) {
      best.sensitivities = weigh(best.recipe, kProbesForReport, best.activation_bits);
    }
    if (target_.is_xnnpack) quantize_xnnpack_filters(best);

    QuantizationReport report = summarize(weights_, best.recipe, best.sensitivities);
    report.output_error = best.deviation.error;
    report.agreement = best.deviation.agreement;
    report.activation_bits = best.activation_bits;
    report.samples = has_samples() ? trials_.scored_calls(samples_.method()) : 0;
    report.is_calibrated = best.is_calibrated;
    if (!options_.max_error)
      require_usable(best.deviation, has_samples(), is_conclusive(best.deviation), warnings_);
    if (report.weights > 0) write_back(best, report, methods);
    return report;
  }

 private:
  bool has_samples() const { return samples_.size() > 0; }

  /// A few numbers may be near zero by chance. And a decoder is exported with an arbitrary token
  /// and an empty cache, on which its scores can move many times as far as on text.
  bool is_conclusive(const Deviation& deviation) const {
    constexpr int64_t kFewestResults = 8;
    return (predicts_tokens(weights_) ? deviation.choices : deviation.numbers) >= kFewestResults;
  }

  LayerChoice layer_choice() const {
    LayerChoice choice{
        .keep = options_.keep,
        .takes_small_filters = target_.is_xnnpack && has_samples(),
        .takes_batched = options_.backend == "portable" || target_.is_xnnpack,
        .takes_3d_filters = options_.backend == "portable" || options_.backend == "openvino",
        .takes_mixed_units = options_.max_error && has_samples()};
    // With no call at all, the limit is refused.
    if (options_.max_error && !trials_.methods().empty()) choice.methods = trials_.methods();
    return choice;
  }

  std::function<void(double)> progress(std::string_view activity) const {
    return [this, activity](double share) {
      if (options_.progress) options_.progress(activity, std::min(share, 1.0));
    };
  }

  Method build(size_t index, const Recipe& recipe, int64_t activation_bits) const {
    const Method& exact = exact_[index];
    Method method{exact.name, exact.interface,
                  optimize(Substitution(weights_, recipe, target_).apply(exact.graph))};
    method.interface.quantization = Quantization{options_.quantize, activation_bits};
    return method;
  }

  Deviation measure(const Recipe& recipe, int64_t activation_bits,
                    int64_t most_calls = INT64_MAX) const {
    return trials_.measure([&](size_t k) { return build(k, recipe, activation_bits); }, most_calls);
  }

  int64_t fewest_activation_bits() const {
    // XNNPACK's rounding of activations is spelled out in the graph.
    if (target_.is_xnnpack) return 32;
    // 8 would triple an int8 language model's divergence, and it decodes as fast with 16.
    const bool is_delicate =
        options_.quantize == "int8" && !options_.max_error && predicts_tokens(weights_);
    return is_delicate ? 16 : 8;
  }

  ErrorOf probe_with(int64_t activation_bits) const {
    return [this, activation_bits](const Recipe& probe) {
      return measure(probe, activation_bits, kCallsInProbe).badness();
    };
  }

  Sensitivities weigh(const Recipe& recipe, size_t probes, int64_t activation_bits) const {
    return measure_sensitivities(weights_, recipe, probes, probe_with(activation_bits),
                                 progress("weighing layers"));
  }

  Recipe round_without_data() {
    const WeightFormat narrowest =
        options_.quantize == "int8" ? WeightFormat::Int8 : WeightFormat::Int4;
    Recipe recipe;
    int64_t ragged = 0;
    for (const Weight& weight : weights_) {
      progress("rounding")(static_cast<double>(recipe.size()) /
                           static_cast<double>(weights_.size()));
      recipe.push_back(
          treat(weight, weight.matrix(), guess_inputs(weight, pool_), narrowest, target_, pool_));
      ragged += !weight.has_filter() && !recipe.back().int4 ? 1 : 0;
    }
    if (options_.quantize == "int4" && ragged > 0) {
      warnings_.push_back(
          fmt::format("the rows of {} of the weights are no multiple of {} long, so those are int8",
                      ragged, kGroupColumns));
    }
    return recipe;
  }

  /// Measures a recipe in its narrowest formats. Unless a limit is to decide, it first gives more
  /// bits to what needs them.
  Candidate settled(Candidate candidate) const {
    Recipe& recipe = candidate.recipe;
    Deviation& deviation = candidate.deviation;
    const int64_t bits = candidate.activation_bits = fewest_activation_bits();
    if (!options_.max_error) widen_weakest(weights_, recipe);
    deviation = measure(recipe, bits);
    const auto is_harmed = [&] {
      return !options_.max_error && is_conclusive(deviation) &&
             deviation.error_of_spread > kHarmlessError;
    };
    for (const CulpritRule& rule : kCulpritRules) {
      if (options_.quantize == "int8" && is_harmed() &&
          widen_culprits(deviation.badness(), rule, weights_, target_, probe_with(bits), recipe,
                         progress("weighing layers")))
        deviation = measure(recipe, bits);
    }
    if (bits == 8 && is_harmed()) {
      const Deviation wide = measure(recipe, 16);
      if (deviation.badness() > kHarmfulGrowth * wide.badness()) {
        candidate.activation_bits = 16;
        deviation = wide;
      }
    }
    return candidate;
  }

  Candidate calibrated_if_better(Candidate plain) {
    if (samples_.size() == 1)
      warnings_.emplace_back("with one sample, none is held back, so the error may be understated");
    Candidate calibrated = settled(
        {.recipe = calibrate(exact_[samples_.method()], samples_, weights_,
                             at_narrowest(plain.recipe), target_, pool_, progress("calibrating")),
         .is_calibrated = true});
    const auto on_samples = [&](const Deviation& deviation) {
      return deviation.error_of(samples_.method()).value_or(deviation.badness());
    };
    if (on_samples(calibrated.deviation) <= on_samples(plain.deviation)) return calibrated;
    warnings_.emplace_back(
        "calibrating did not lower the error on the samples that were held back, so the weights "
        "are rounded without it");
    return plain;
  }

  Recipe at_narrowest(Recipe recipe) const {
    for (size_t k = 0; k < recipe.size(); ++k)
      recipe[k].format = narrowest_format(weights_[k], recipe[k], target_);
    return recipe;
  }

  /// The fewest that leave the weights enough of the limit.
  int64_t activation_bits_within(Recipe recipe, double limit) const {
    if (fewest_activation_bits() == 32) return 32;
    for (Treatment& treatment : recipe) treatment.format = WeightFormat::Int8;
    if (measure(recipe, 8).bound() <= limit) return 8;
    return measure(Recipe(weights_.size()), 16).bound() <= limit / 2 ? 16 : 32;
  }

  Candidate within_limit(Candidate candidate, double limit) {
    if (!candidate.deviation.error && !candidate.deviation.has_reshaped_output) {
      throw Error(ErrorKind::InvalidArgument,
                  "the error cannot be limited, since no call gives repeatable floats", "",
                  "give samples with --calibrate, to a model with a float output");
    }
    if (candidate.deviation.bound() <= limit) return candidate;
    const int64_t bits = candidate.activation_bits =
        activation_bits_within(candidate.recipe, limit);
    candidate.sensitivities = weigh(candidate.recipe, kMostProbes, bits);
    const auto error_of = [&](const Recipe& mix) { return measure(mix, bits).bound(); };
    widen_until_within(limit, weights_, candidate.sensitivities, target_, error_of,
                       candidate.recipe, progress("searching"));
    if (std::ranges::count(candidate.recipe, WeightFormat::Original, &Treatment::format) ==
        std::ssize(weights_)) {
      warnings_.push_back(fmt::format("nothing was quantized: no mix stays within {}", limit));
      return {Recipe(weights_.size()), 32, {0, 1}};
    }
    candidate.deviation = measure(candidate.recipe, bits);
    return candidate;
  }

  /// XNNPACK keeps a filter as integers only between static activations.
  void quantize_xnnpack_filters(Candidate& candidate) {
    Recipe with_filters = candidate.recipe;
    int64_t count = 0;
    for (size_t k = 0; k < weights_.size(); ++k) {
      if (!weights_[k].has(Layer::Filter) || !with_filters[k].int8) continue;
      with_filters[k].format = WeightFormat::Int8;
      ++count;
    }
    if (count == 0) {
      if (std::ranges::any_of(weights_, &Weight::has_filter))
        warnings_.emplace_back("transposed convolutions stay floats with XNNPACK");
      return;
    }
    if (!has_samples()) {
      warnings_.emplace_back(
          "convolutions stay floats, since XNNPACK's integer kernels need the ranges that "
          "--calibrate finds");
      return;
    }
    Method method = build(samples_.method(), with_filters, candidate.activation_bits);
    method.graph = with_static_activations(method, samples_);
    const Deviation deviation = trials_.measure([&](size_t k) {
      return k == samples_.method() ? method : build(k, with_filters, candidate.activation_bits);
    });
    const bool pays =
        options_.max_error
            ? deviation.bound() <= *options_.max_error
            : deviation.error_of_spread <= candidate.deviation.error_of_spread + kMostStaticError;
    if (!pays) {
      warnings_.push_back(fmt::format(
          "convolutions stay floats, since with XNNPACK's int8 activations the error would be "
          "{:.3g}; a --max-error above that accepts it",
          deviation.badness()));
      return;
    }
    candidate.recipe = std::move(with_filters);
    candidate.deviation = deviation;
    candidate.static_method = std::move(method);
  }

  void write_back(const Candidate& best, const QuantizationReport& report,
                  std::vector<Method>& methods) const {
    const bool has_nibbles = options_.quantize == "int4" || report.weights_by_bits.contains(4);
    for (size_t k = 0; k < methods.size(); ++k) {
      if (methods[k].graph.inputs.empty()) continue;
      Quantization note{has_nibbles ? "int4" : "int8", best.activation_bits,
                        best.deviation.error_of(k)};
      if (const std::optional<Quantization>& earlier = exact_[k].interface.quantization) {
        if (earlier->format == "int4") note.format = earlier->format;
        note.error = note.error && earlier->error ? std::optional(*note.error + *earlier->error)
                                                  : std::nullopt;
      }
      methods[k] = best.static_method && k == samples_.method()
                       ? *best.static_method
                       : build(k, best.recipe, best.activation_bits);
      methods[k].interface.quantization = note;
    }
  }

  std::vector<Method> exact_;
  const CompileOptions& options_;
  std::vector<std::string>& warnings_;
  Target target_;
  Samples samples_;
  Trials trials_;
  std::vector<Weight> weights_;
  ThreadPool pool_{available_cores()};
};

}  // namespace

bool wants_quantization(const CompileOptions& options) {
  return !options.quantize.empty() || options.max_error;
}

void check_quantization(const CompileOptions& options) {
  if (!options.quantize.empty() && options.quantize != "int8" && options.quantize != "int4") {
    fail(ErrorKind::InvalidArgument, "weights can be quantized to int8 or int4, and not to '{}'",
         options.quantize);
  }
  if (options.max_error && !(std::isfinite(*options.max_error) && *options.max_error > 0))
    fail(ErrorKind::InvalidArgument, "the largest error must be above 0, and is {}",
         *options.max_error);
  if (!wants_quantization(options) && !(options.calibration.empty() && options.keep.empty()))
    fail(ErrorKind::InvalidArgument, "--calibrate and --keep need --quantize or --max-error");
}

QuantizationReport quantize_weights(std::vector<Method>& methods, const CompileOptions& options,
                                    std::vector<std::string>& warnings) {
  return Quantizer(methods, options, warnings).run(methods);
}

}  // namespace taper

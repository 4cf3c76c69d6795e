#include "quantize/quantize.h"

#include <algorithm>

#include "base/check.h"
#include "passes/optimize.h"
#include "quantize/substitute.h"
#include "quantize/trials.h"

namespace taper {
namespace {

/// Activations get 16 bits if with 8 the error is above this, and also this many times as large.
constexpr double kHarmlessError = 0.05;
constexpr double kHarmfulGrowth = 2;

class Quantizer {
 public:
  Quantizer(std::vector<Method> methods, const CompileOptions& options,
            std::vector<std::string>& warnings)
      : exact_(std::move(methods)),
        options_(options),
        warnings_(warnings),
        target_(options.backend),
        weights_(find_weights(exact_, {})) {}

  QuantizationReport run(std::vector<Method>& methods) {
    const Recipe recipe = round_without_data();
    QuantizationReport report = report_on(recipe);
    if (report.weights == 0) {
      warnings_.emplace_back(
          "nothing was quantized: no layer has a learned float weight of 1024 elements or more");
      return report;
    }
    const Trials trials(exact_);
    const auto measure = [&](int64_t bits) {
      return trials.measure([&](size_t k) { return build(k, recipe, bits); });
    };
    // XNNPACK's rounding of activations is spelled out in the graph.
    int64_t bits = target_.is_xnnpack ? 32 : 8;
    Deviation deviation = measure(bits);
    if (bits == 8 && deviation.badness() > kHarmlessError) {
      if (const Deviation wide = measure(16);
          deviation.badness() > kHarmfulGrowth * wide.badness()) {
        bits = 16;
        deviation = wide;
      }
    }
    report.output_error = deviation.error;
    for (size_t k = 0; k < methods.size(); ++k)
      methods[k] = build(k, recipe, bits, deviation.error);
    return report;
  }

 private:
  Recipe round_without_data() {
    const WeightFormat narrowest =
        options_.quantize == "int8" ? WeightFormat::Int8 : WeightFormat::Int4;
    Recipe recipe;
    for (const Weight& weight : weights_) {
      // XNNPACK stores a filter as floats unless its activations are integers.
      recipe.push_back(
          target_.is_xnnpack && weight.has_filter()
              ? Treatment()
              : treat(weight, weight.matrix(), guess_inputs(weight), narrowest, target_, pool_));
    }
    int64_t ragged = 0;
    for (size_t k = 0; k < recipe.size(); ++k)
      ragged +=
          narrowest == WeightFormat::Int4 && !weights_[k].has_filter() && !recipe[k].int4 ? 1 : 0;
    if (ragged > 0) {
      warnings_.push_back(
          fmt::format("the rows of {} of the weights are no multiple of {} long, so those are int8",
                      ragged, kGroupColumns));
    }
    return recipe;
  }

  Method build(size_t index, const Recipe& recipe, int64_t activation_bits,
               std::optional<double> error = {}) const {
    const Method& exact = exact_[index];
    Method method{exact.name, exact.interface,
                  optimize(Substitution(weights_, recipe, target_).apply(exact.graph))};
    if (!method.graph.inputs.empty())
      method.interface.quantization = {options_.quantize, activation_bits, error};
    return method;
  }

  QuantizationReport report_on(const Recipe& recipe) const {
    QuantizationReport report;
    for (size_t k = 0; k < recipe.size(); ++k) {
      if (recipe[k].format == WeightFormat::Original) continue;
      ++report.weights;
      report.bytes_before += weights_[k].stored_bytes;
      report.bytes_after += byte_count(weights_[k], recipe[k], recipe[k].format);
    }
    return report;
  }

  std::vector<Method> exact_;
  const CompileOptions& options_;
  std::vector<std::string>& warnings_;
  Target target_;
  std::vector<Weight> weights_;
  ThreadPool pool_{available_cores()};
};

}  // namespace

void check_quantization(const CompileOptions& options) {
  if (options.quantize.empty() || options.quantize == "int8" || options.quantize == "int4") return;
  fail(ErrorKind::InvalidArgument, "weights can be quantized to int8 or int4, and not to '{}'",
       options.quantize);
}

QuantizationReport quantize_weights(std::vector<Method>& methods, const CompileOptions& options,
                                    std::vector<std::string>& warnings) {
  return Quantizer(methods, options, warnings).run(methods);
}

}  // namespace taper

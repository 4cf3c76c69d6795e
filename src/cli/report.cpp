#include "cli/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

#include "base/elements.h"
#include "base/statistics.h"
#include "cli/json.h"
#include "cli/print.h"
#include "cli/profile_report.h"
#include "graph/encodings.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

constexpr size_t kListedValues = 16;

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

Json quantization_json(const QuantizationReport& report) {
  const auto or_null = [](std::optional<double> x) { return x ? Json(*x) : Json(); };
  Json by_bits = Json::object();
  for (const auto& [bits, count] : report.weights_by_bits) by_bits[std::to_string(bits)] = count;
  Json costliest = Json::array();
  for (const LayerCost& layer : report.costliest) {
    costliest.push_back({{"name", layer.name},
                         {"bits", layer.bits},
                         {"layer_error", layer.layer_error},
                         {"output_error", or_null(layer.output_error)}});
  }
  return {{"weights", report.weights},
          {"bytes_before", report.bytes_before},
          {"bytes_after", report.bytes_after},
          {"output_error", or_null(report.output_error)},
          {"agreement", or_null(report.agreement)},
          {"samples", report.samples},
          {"calibrated", report.is_calibrated},
          {"weights_by_bits", by_bits},
          {"activation_bits", report.activation_bits},
          {"costliest", costliest}};
}

void print_quantization(const QuantizationReport& report) {
  std::vector<std::string> parts;
  parts.reserve(report.weights_by_bits.size());
  for (const auto& [bits, count] : report.weights_by_bits)
    parts.push_back(fmt::format("{} in {} bits", count, bits));
  print_out("quantized {} weight{} from {} to {}: {}{}\n", report.weights,
            report.weights == 1 ? "" : "s", text::byte_text(report.bytes_before),
            text::byte_text(report.bytes_after), fmt::join(parts, ", "),
            report.activation_bits < 32
                ? fmt::format(", for {}-bit activations", report.activation_bits)
                : "");
  std::vector<std::string> findings;
  if (report.output_error)
    findings.push_back(fmt::format("an output changes by {:.2f}%", *report.output_error * 100));
  if (report.agreement)
    findings.push_back(fmt::format("{:.1f}% of the top choices stay", *report.agreement * 100));
  if (findings.empty()) {
    print_out("the error is unmeasured, for want of inputs that give repeatable outputs\n");
  } else {
    print_out("on {}, {}\n",
              report.samples > 0 ? fmt::format("{} of the samples", report.samples)
                                 : "the example inputs",
              fmt::join(findings, ", and "));
  }
  for (const LayerCost& layer : report.costliest) {
    print_out("  {:.2f}% of {} from {}, in {} bits\n",
              layer.output_error.value_or(layer.layer_error) * 100,
              layer.output_error ? "the output" : "a layer's output", text::printable(layer.name),
              layer.bits);
  }
}

}  // namespace

// `getrusage` would count the parent's pages from before the `exec` too.
double peak_mib() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return mebibytes(kibibytes * 1024);
}

Json to_json(const CompileReport& report) {
  Json outside = Json::array();
  for (const LeftOutside& row : report.left_outside) {
    outside.push_back(
        {{"op", row.op}, {"count", row.count}, {"reason", row.reason}, {"source", row.location}});
  }
  Json object = {{"file_bytes", report.file_bytes},
                 {"weight_bytes", report.weight_bytes},
                 {"arena_bytes", report.arena_bytes},
                 {"instructions", report.instructions},
                 {"warnings", report.warnings},
                 {"delegates", report.delegates},
                 {"delegated_calls", report.delegated_calls},
                 {"left_outside", outside},
                 {"may_lose_nan", report.may_lose_nan}};
  if (report.quantization) object["quantized"] = quantization_json(*report.quantization);
  return object;
}

void print_report(const std::string& output, const CompileReport& report, double milliseconds,
                  bool json) {
  if (json) {
    Json object = {{"output", output}};
    object.update(to_json(report));
    object.update({{"compile_ms", milliseconds}, {"peak_mib", peak_mib()}});
    return print_json(object);
  }
  print_out("wrote {} in {:.0f} ms: {}, {} instruction{}, {} of scratch memory\n", output,
            milliseconds, text::byte_text(report.file_bytes), report.instructions,
            report.instructions == 1 ? "" : "s", text::byte_text(report.arena_bytes));
  if (report.quantization && report.quantization->weights > 0)
    print_quantization(*report.quantization);
  if (report.delegates > 0) {
    print_out("{} calls in {} delegate{}, where subnormal floats may count as zero\n",
              report.delegated_calls, report.delegates, report.delegates == 1 ? "" : "s");
  }
  if (!report.may_lose_nan.empty()) {
    print_out("the delegate may turn a NaN into a number in {}\n",
              fmt::join(report.may_lose_nan, ", "));
  }
  for (const LeftOutside& row : report.left_outside) {
    print_out("left outside: {} x {}: {}\n", row.count, row.op, row.reason);
    if (!row.location.empty()) print_out("  at {}\n", row.location);
  }
}

void print_report(const RunReport& report, bool json) {
  const Statistics times = statistics_of(report.call_ms);
  if (json) {
    Json object = {
        {"device", report.device},     {"threads", report.threads}, {"load_ms", report.load_ms},
        {"first_ms", report.first_ms}, {"median_ms", times.median}, {"min_ms", times.min},
        {"p90_ms", times.p90},         {"peak_mib", peak_mib()},    {"nodes", report.nodes}};
    if (report.cpu_ms) object.update({{"passes", times.count}, {"cpu_ms", *report.cpu_ms}});
    if (report.profile) object.update(to_json(*report.profile));
    print_json(object);
    return;
  }
  if (report.profile) print_out("{}", profile_text(*report.profile));
  print_out("{}, {} thread{}: loaded in {:.3f} ms, first call {:.3f} ms", report.device,
            report.threads, report.threads == 1 ? "" : "s", report.load_ms, report.first_ms);
  if (times.count > 1)
    print_out(", median {:.3f} ms (min {:.3f}, p90 {:.3f})", times.median, times.min, times.p90);
  print_out("\n");
}

void print_report(const std::vector<DeviceInfo>& devices, const std::vector<DeviceInfo>& refused,
                  bool json) {
  Json list = Json::array();
  for (const DeviceInfo& device : devices) {
    list.push_back({{"name", device.name}, {"description", device.description}});
    if (!json) print_out("{:<14} {}\n", device.name, device.description);
  }
  Json refusals = Json::array();
  for (const auto& [name, reason] : refused) {
    refusals.push_back({{"name", name}, {"reason", reason}});
    if (!json) print_out("{:<14} {}: {}\n", "(refused)", name, reason);
  }
  if (json) print_json({{"devices", list}, {"refused", refusals}});
}

void print_report(const std::vector<OperatorSupport>& operators, bool json) {
  Json list = Json::array();
  if (!json) print_out("{:<64}{:<37}{}\n", "operator", "backends", "devices");
  for (const OperatorSupport& op : operators) {
    list.push_back({{"name", op.name},
                    {"backends", op.backends},
                    {"devices", op.devices},
                    {"was_tried", op.was_tried}});
    if (!json)
      print_out("{:<64}{:<37}{}{}\n", op.name, fmt::format("{}", fmt::join(op.backends, ", ")),
                fmt::join(op.devices, ", "), op.was_tried ? "" : " (not tried)");
  }
  if (json) print_json({{"operators", list}});
}

std::string compare(const Tensor& actual, const Tensor& expected) {
  if (describe(actual) != describe(expected))
    return fmt::format("is {}, but {} is expected", describe(actual), describe(expected));
  const std::vector<double> got = widen<double>(decode(actual));
  const std::vector<double> wanted = widen<double>(decode(expected));
  double worst = 0;
  for (size_t k = 0; k < got.size(); ++k) {
    if (std::isnan(got[k]) != std::isnan(wanted[k]))
      return "and the expected one differ in their NaNs";
    if (got[k] != wanted[k] && !std::isnan(got[k]))
      worst = std::max(worst, std::abs(got[k] - wanted[k]));
  }
  return worst == 0 ? "equals the expected one"
                    : fmt::format("differs from the expected one by at most {:.2g}", worst);
}

std::string summarize(const Tensor& tensor) {
  const Tensor plain = decode(tensor);
  std::vector<double> values = widen<double>(plain);
  const bool is_listed = std::cmp_less_equal(tensor.element_count(), kListedValues);
  if (is_complex(tensor.dtype())) {
    std::vector<std::string> items;
    for (size_t k = 0; k < values.size(); k += 2) {
      if (is_listed) items.push_back(fmt::format("{:.5g}{:+.5g}j", values[k], values[k + 1]));
      values[k / 2] = std::hypot(values[k], values[k + 1]);
    }
    if (is_listed) return fmt::format("{}  [{}]", describe(tensor), fmt::join(items, ", "));
    values.resize(tensor.element_count());
  }
  if (is_listed) {
    if (is_float(plain.dtype()))
      return fmt::format("{}  [{:.5g}]", describe(tensor), fmt::join(values, ", "));
    return fmt::format("{}  [{}]", describe(tensor), fmt::join(widen<int64_t>(plain), ", "));
  }
  const auto is_nan = [](double value) { return std::isnan(value); };
  if (const int64_t count = std::ranges::count_if(values, is_nan); count > 0) {
    return fmt::format("{}  {} of {} are NaN", describe(tensor), count, values.size());
  }
  const auto largest = std::ranges::max_element(values);
  return fmt::format("{}  {}min {:.5g}, mean {:.5g}, max {:.5g} at {}", describe(tensor),
                     is_complex(tensor.dtype()) ? "magnitudes: " : "", std::ranges::min(values),
                     std::reduce(values.begin(), values.end()) / static_cast<double>(values.size()),
                     *largest, largest - values.begin());
}

}  // namespace taper::cli

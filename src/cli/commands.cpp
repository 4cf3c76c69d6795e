#include "cli/commands.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "base/check.h"
#include "cli/calls.h"
#include "cli/report.h"
#include "formats/file_kind.h"
#include "taper/taper.h"

namespace taper::cli {
namespace {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// While it lives, Ctrl-C and `kill` wait, so that they leave no temporary file behind.
class DeferredInterrupts {
 public:
  DeferredInterrupts()
      : on_interrupt_(std::signal(SIGINT, note)), on_terminate_(std::signal(SIGTERM, note)) {}
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts() {
    std::signal(SIGINT, on_interrupt_);
    std::signal(SIGTERM, on_terminate_);
    if (pending != 0) std::raise(pending);
  }

 private:
  static void note(int signal) { pending = signal; }

  static inline volatile std::sig_atomic_t pending = 0;
  void (*on_interrupt_)(int);
  void (*on_terminate_)(int);
};

/// Each kernel's time is its median over this many calls, or over `--repeat` if that is more.
constexpr int64_t kProfiledCalls = 5;

std::vector<Call> choose_calls(const RunFlags& flags, const MethodInfo& method) {
  if (!flags.inputs.empty()) return read_calls(flags.inputs, method);
  std::vector<Call> calls;
  for (TestCase& test : load_test_cases(flags.model, method.name)) {
    calls.push_back({.archive = fmt::format("case{}.npz", calls.size()),
                     .inputs = std::move(test.inputs),
                     .expected = std::move(test.expected_outputs)});
  }
  if (!calls.empty()) {
    fmt::print(stderr, "note: no -i was given, so the inputs are the file's test cases\n");
    return calls;
  }
  if (method.inputs.empty()) return {Call()};
  std::optional<std::vector<Tensor>> stored = load_example_inputs(flags.model);
  fmt::print(stderr, "note: no -i was given, so the inputs are {}\n",
             stored ? "the example ones stored in the file" : "random, from a fixed seed");
  return {stored ? Call{.inputs = std::move(*stored)} : random_call(method)};
}

/// Makes each call, from reset state. Returns their times.
std::vector<double> run_pass(Session& session, std::vector<Call>& calls) {
  session.reset();
  std::vector<double> times;
  for (Call& call : calls) {
    const std::vector<TensorView> inputs(call.inputs.begin(), call.inputs.end());
    const Stopwatch stopwatch;
    try {
      session.run(inputs, call.outputs);
    } catch (const Error& error) {
      throw call.archive.empty() ? error : with_context(error, call.archive.native());
    }
    times.push_back(stopwatch.milliseconds());
  }
  return times;
}

double mean(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += value;
  return sum / static_cast<double>(values.size());
}

std::vector<Session::KernelTime> profile(Session& session, const Call& call, int64_t count) {
  const std::vector<TensorView> inputs(call.inputs.begin(), call.inputs.end());
  std::vector<Session::KernelTime> kernels;
  std::vector<std::vector<double>> samples;
  for (int64_t k = 0; k < count; ++k) {
    session.reset();
    kernels = session.profile(inputs);
    samples.resize(kernels.size());
    for (size_t row = 0; row < kernels.size(); ++row)
      samples[row].push_back(kernels[row].milliseconds);
  }
  for (size_t row = 0; row < kernels.size(); ++row) {
    std::ranges::sort(samples[row]);
    kernels[row].milliseconds = samples[row][count / 2];
  }
  std::ranges::stable_sort(kernels, std::greater{}, &Session::KernelTime::milliseconds);
  return kernels;
}

void note_differences(const std::vector<Call>& calls) {
  for (const Call& call : calls) {
    for (size_t k = 0; k < std::min(call.expected.size(), call.outputs.size()); ++k) {
      fmt::print(stderr, "note: {}: output{} {}\n", call.archive.stem().native(), k,
                 compare(call.outputs[k], call.expected[k]));
    }
  }
}

/// Each of NAME=TEXT as `convert(TEXT)`, by name.
template <typename Map>
void assign_all(const std::vector<std::string>& assignments, std::string_view what, Map& map,
                const auto& convert) {
  for (const std::string& assignment : assignments) {
    const std::string name = assignment.substr(0, assignment.find('='));
    if (!map.emplace(name, convert(assignment.substr(name.size() + 1))).second)
      fail(ErrorKind::InvalidArgument, "the {} '{}' is given twice", what, name);
  }
}

ConstantValue parse_constant(const std::string& text) {
  const auto is_all = [&](auto& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (end == text.data() + text.size() && error == std::errc::result_out_of_range)
      fail(ErrorKind::InvalidArgument, "the constant {} does not fit in 64 bits", text);
    return error == std::errc() && end == text.data() + text.size();
  };
  if (text == "true" || text == "True") return true;
  if (text == "false" || text == "False") return false;
  if (int64_t whole = 0; is_all(whole)) return whole;
  if (double real = 0; is_all(real)) return real;
  return text;
}

/// One value, or a list such as "[1, 2]".
std::vector<ConstantValue> parse_constants(const std::string& text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return {parse_constant(text)};
  std::vector<ConstantValue> values;
  std::istringstream items(text.substr(1, text.size() - 2));
  for (std::string item; std::getline(items >> std::ws, item, ',');)
    values.push_back(parse_constant(item.substr(0, item.find_last_not_of(' ') + 1)));
  return values;
}

bool is_archive(const std::string& path) {
  return identify(Bytes::map_file(path)) == FileKind::Zip;
}

std::vector<std::filesystem::path> as_paths(const std::vector<std::string>& names) {
  return {names.begin(), names.end()};
}

/// As the XDG Base Directory Specification has it.
std::filesystem::path cache_folder() {
  const auto absolute = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr && value[0] == '/' ? value : "");
  };
  if (const auto cache = absolute("XDG_CACHE_HOME"); !cache.empty()) return cache / "taper";
  const auto home = absolute("HOME");
  return home.empty() ? home : home / ".cache" / "taper";
}

void print_outputs(const std::vector<Call>& calls) {
  for (const Call& call : calls) {
    const std::string prefix = calls.size() > 1 ? call.archive.native() + ": " : "";
    for (size_t k = 0; k < call.outputs.size(); ++k)
      fmt::print("{}output{}: {}\n", prefix, k, summarise(call.outputs[k]));
  }
}

}  // namespace

void compile_command(const CompileFlags& flags) {
  const Stopwatch stopwatch;
  const auto protect = [&](const std::string& path) {
    for (const auto& [flag, output] : {std::pair("-o", flags.output),
                                       {"--weights-out", flags.weights_output},
                                       {"--etrecord", flags.etrecord}}) {
      if (std::error_code absent; std::filesystem::equivalent(path, output, absent)) {
        throw Error(ErrorKind::InvalidArgument,
                    fmt::format("the output would replace the model {}", path), "",
                    fmt::format("give {} another name", flag));
      }
    }
  };
  std::ranges::for_each(flags.weights, protect);
  bool weights_are_used = flags.weights.empty();
  const auto load = [&](const std::string& path) {
    protect(path);
    if (is_archive(path)) return load_model(path);
    weights_are_used = true;
    return load_model(path, as_paths(flags.weights));
  };
  const Program model = load(flags.model);
  CompileOptions options{.backend = flags.backend,
                         .strip = flags.strip,
                         .weights_output = flags.weights_output,
                         .etrecord_output = flags.etrecord};
  assign_all(flags.specs, "spec", options.specs, std::identity());
  assign_all(flags.methods, "method", options.methods, load);
  if (!weights_are_used)
    fail(ErrorKind::InvalidArgument, "a .pt2 holds its own weights, and takes no .ptd");
  assign_all(flags.constants, "constant", options.constants, parse_constants);
  assign_all(flags.limits, "bound", options.max_sizes,
             [](const std::string& text) { return std::stoll(text); });
  const DeferredInterrupts deferred;
  const CompileReport report = compile(model, flags.output, options);
  for (const std::string& warning : report.warnings) fmt::print(stderr, "warning: {}\n", warning);
  print_report(flags.output, report, stopwatch.milliseconds(), flags.json);
}

void run_command(const RunFlags& flags) {
  RunReport report;
  const Stopwatch loading;
  Session session(load_model(flags.model, as_paths(flags.weights)),
                  {.method = flags.method,
                   .device = flags.device,
                   .threads = flags.threads,
                   .precision = flags.precision == "fp16" ? Precision::Float16 : Precision::Float32,
                   .cache_folder = cache_folder()});
  report.load_ms = loading.milliseconds();

  std::vector<Call> calls = choose_calls(flags, session.method());
  if (!flags.output.empty())
    check_output_folder(flags.output, calls, session.method(), flags.inputs);
  const std::vector<double> first_pass = run_pass(session, calls);
  report.first_ms = first_pass[0];
  if (flags.repeat == 0) report.call_ms = {mean(first_pass)};
  for (int64_t pass = 0; pass < flags.repeat; ++pass)
    report.call_ms.push_back(mean(run_pass(session, calls)));
  if (flags.profile)
    report.profile = profile(session, calls[0], std::max(kProfiledCalls, flags.repeat));

  if (!flags.output.empty()) {
    const DeferredInterrupts deferred;
    write_outputs(flags.output, calls);
  }
  if (flags.output.empty() && !flags.json) print_outputs(calls);
  note_differences(calls);
  report.device = session.device();
  report.threads = session.threads();
  report.nodes = session.node_counts();
  print_report(std::move(report), flags.json);
}

void supported_operators_command(bool json) { print_report(supported_operators(), json); }

void devices_command(bool json) { print_report(devices(), json); }

}  // namespace taper::cli

#include "cli/model_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "runtime/devices.h"
#include "taper/compiler.h"

namespace taper::cli {
namespace {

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

}  // namespace

Program load_program(const ModelFlags& flags) {
  return load_model(flags.model, {flags.weights.begin(), flags.weights.end()}, flags.checksums);
}

SessionOptions session_options(const ModelFlags& flags, const Program& program) {
  return with_defaults(
      {.method = flags.method,
       .device = flags.device,
       .threads = flags.threads,
       .precision = flags.precision == "fp16" ? Precision::Float16 : Precision::Float32,
       .cache_folder = cache_folder(),
       .loop_limit = flags.loop_limit},
      program.model());
}

std::vector<std::string> files_read(const ModelFlags& flags) {
  std::vector<std::string> files = flags.inputs;
  files.insert(files.end(), flags.weights.begin(), flags.weights.end());
  files.push_back(flags.model);
  return files;
}

ListedMethods list_methods(const std::filesystem::path& model) {
  ListedMethods methods;
  for (listing::Graph& graph : listing::list_program(model, {}, Checksums::Ignore).graphs) {
    const std::string name = graph.name;
    methods.try_emplace(name, std::move(graph));
  }
  return methods;
}

listing::Graph list_method(const std::filesystem::path& model, const std::string& method) {
  return std::move(list_methods(model).at(method));
}

ChosenCalls choose_calls(const ModelFlags& flags, const MethodInfo& method,
                         const std::string& source) {
  if (!flags.inputs.empty()) return {ChosenCalls::Given, read_calls(flags.inputs, method)};
  std::vector<Call> calls;
  for (TestCase& test : load_test_cases(flags.model, method.name)) {
    calls.push_back({.archive = fmt::format("case{}.npz", calls.size()),
                     .inputs = std::move(test.inputs),
                     .expected = std::move(test.expected_outputs)});
  }
  if (!calls.empty()) return {ChosenCalls::TestCases, std::move(calls)};
  if (method.inputs.empty()) return {ChosenCalls::None, {Call()}};
  if (std::optional<std::vector<Tensor>> stored = load_example_inputs(source))
    return {ChosenCalls::Examples, {Call{.inputs = std::move(*stored)}}};
  return {ChosenCalls::Random, {random_call(method)}};
}

checker::Trial trial_of(ChosenCalls chosen) {
  constexpr std::array kNames = {"the given inputs", "the test cases", "no inputs",
                                 "the example inputs", "random inputs"};
  checker::Trial trial{kNames.at(chosen.kind), {}};
  for (Call& call : chosen.calls) {
    trial.calls.push_back({std::move(call.inputs)});
    if (!call.expected.empty()) trial.calls.back().expected = std::move(call.expected);
  }
  return trial;
}

void require_oracle(const std::string& device, const checker::Options& options,
                    const checker::Trial& trial) {
  if (device == "reference" && !options.source && !trial.calls[0].expected) {
    throw Error(ErrorKind::InvalidArgument, "the reference engine would be compared with itself",
                "", "add --against or --expect");
  }
}

}  // namespace taper::cli

// Compiling, checking and inspecting.
#include <utility>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/escape.h"
#include "base/memory.h"
#include "bindings.h"
#include "cli/calibration.h"
#include "cli/check_report.h"
#include "cli/inspect_report.h"
#include "cli/model_flags.h"
#include "cli/report.h"
#include "compiler/output_files.h"
#include "taper/compiler.h"
#include "tools/inspect/page.h"

namespace taper::python {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;
/// A file or folder, or the flat inputs of one call.
using SampleSource = std::variant<fs::path, std::vector<Array>>;
using namespace nb::literals;

void protect(const std::vector<OutputFile>& outputs, const Paths& models) {
  require_distinct(outputs, {models.begin(), models.end()}, "model");
}

/// Writes `content` to `path`, unless that would lose one of the files that it was made from.
void save(const fs::path& path, const Bytes& content, const Paths& sources) {
  protect({{"save()", path}}, sources);
  AtomicFile file(path);
  while_unchanged({&content, 1}, [&] { file.write(content.data(), content.size()); });
  file.commit();
}

void save_text(const fs::path& path, std::string text, const Paths& sources) {
  without_gil([&] { save(path, Bytes::holding(std::move(text)), sources); });
}

void save_copy(const fs::path& path, const fs::path& original, const Paths& sources) {
  without_gil([&] { save(path, Bytes::map_file(original), sources); });
}

nb::object compile_file(
    const fs::path& source, const fs::path& output, const std::string& backend,
    const std::map<std::string, std::string>& specs, const std::map<std::string, fs::path>& methods,
    const std::map<std::string, std::vector<ConstantValue>>& constants,
    const std::map<std::string, int64_t>& max_sizes, const std::string& quantize,
    const std::vector<SampleSource>& calibrate, std::optional<double> max_error,
    const std::vector<std::string>& keep, bool strip, const Paths& weights,
    const std::optional<fs::path>& weights_out, const std::optional<fs::path>& etrecord,
    bool verify, const std::map<std::string, nb::bytes>& stored_files, const Paths& sources) {
  CompileOptions options{.backend = backend,
                         .strip = strip,
                         .max_sizes = max_sizes,
                         .constants = constants,
                         .weights_output = weights_out.value_or(""),
                         .specs = specs,
                         .etrecord_output = etrecord.value_or(""),
                         .quantize = quantize,
                         .max_error = max_error,
                         .keep = keep};
  for (const auto& [name, contents] : stored_files)
    options.files.try_emplace(name, contents.c_str(), contents.size());
  const Checksums checksums = verify ? Checksums::Verify : Checksums::Ignore;
  CompileReport report;
  without_gil([&] {
    const std::vector<OutputFile> outputs = {{"output", output},
                                             {"weights_out", options.weights_output},
                                             {"etrecord", options.etrecord_output}};
    protect(outputs, sources);
    check_backend(options);
    const Program model = load_model(source, weights, checksums);
    for (const auto& [name, path] : methods)
      options.methods.emplace(name, load_model(path, {}, checksums));
    std::vector<std::string> paths;  // Texts that follow each other are cut into windows together.
    for (size_t k = 0; k < calibrate.size(); ++k) {
      if (const auto* arrays = std::get_if<std::vector<Array>>(&calibrate[k])) {
        cli::add_samples(std::exchange(paths, {}), model, outputs, options);
        options.calibration.push_back({tensors_of(*arrays), fmt::format("calibrate[{}]", k)});
      } else {
        paths.push_back(std::get<fs::path>(calibrate[k]));
      }
    }
    cli::add_samples(paths, model, outputs, options);
    report = cli::compile_with_progress(model, output, std::move(options));
  });
  return to_python(cli::to_json(report));
}

/// The report as text and as JSON. Without inputs, it chooses them as the command does.
nb::tuple check_method(const Loaded& loaded, const fs::path& path, size_t index,
                       const std::optional<std::vector<Array>>& inputs,
                       const std::optional<std::vector<Array>>& expected,
                       const std::optional<fs::path>& source, std::optional<double> tolerance,
                       bool only_given) {
  std::optional<checker::Trial> trial;
  if (inputs) {
    trial = cli::trial_of({cli::ChosenCalls::Given, {{.inputs = tensors_of(*inputs)}}});
    if (expected) trial->calls[0].expected = tensors_of(*expected);
  }
  checker::Report report;
  without_gil([&] {
    const Program& program = loaded.program;
    const MethodInfo& method = program.methods().at(index);
    const SessionOptions& session = loaded.options;
    cli::ModelFlags flags;
    flags.model = path;
    const checker::Options options{
        .method = method.name,
        .source = source ? std::optional(load_model(*source, {}, loaded.checksums)) : std::nullopt,
        .session = session,
        .tolerance = tolerance,
        .makes_up_calls = !only_given};
    if (!trial)
      trial = cli::trial_of(cli::choose_calls(flags, method, source.value_or(flags.model)));
    cli::require_oracle(session.device, options, *trial);
    report = checker::check(program, std::move(*trial), options);
  });
  std::string text;
  for (const checker::Outcome& outcome : report.outcomes) text += cli::outcome_text(outcome);
  return nb::make_tuple(text + cli::verdict_text(report, source.has_value()),
                        to_python(cli::to_json(report, source.has_value())));
}

/// The page, the report as JSON, and the files that were read.
nb::tuple inspect_file(const fs::path& path, const Paths& weights, const Paths& dumps,
                       bool verify) {
  std::string page;
  cli::Json report;
  without_gil([&] {
    const inspect::Inspection inspection = inspect::inspect(
        listing::list_program(path, weights, verify ? Checksums::Verify : Checksums::Ignore), dumps,
        path.stem());
    page = inspect::render_page(inspection);
    report = cli::to_json(inspection);
  });
  Paths sources = {fs::absolute(path)};
  for (const Paths& files : {weights, dumps})
    for (const fs::path& file : files) sources.push_back(fs::absolute(file));
  return nb::make_tuple(page, to_python(report), sources);
}

std::map<std::string, std::string> describe_devices() {
  std::map<std::string, std::string> all;
  without_gil([&] {
    for (const auto& [name, description] : devices()) all.emplace(name, description);
  });
  return all;
}

}  // namespace

void define_tools(nb::module_& module) {
  module.def("compile", compile_file, "source"_a, "output"_a, "backend"_a, "specs"_a, "methods"_a,
             "constants"_a, "max_sizes"_a, "quantize"_a, "calibrate"_a, "max_error"_a.none(),
             "keep"_a, "strip"_a, "weights"_a, "weights_out"_a.none(), "etrecord"_a.none(),
             "verify"_a, "files"_a, "sources"_a);
  module.def("save_text", save_text);
  module.def("save_copy", save_copy);
  module.def("check", check_method, "loaded"_a, "path"_a, "method"_a, "inputs"_a.none(),
             "expected"_a.none(), "source"_a.none(), "tolerance"_a.none(), "only_given"_a);
  module.def("inspect", inspect_file);
  module.def("escape_controls",
             [](const nb::bytes& text) { return escape_controls({text.c_str(), text.size()}); });
  module.def("devices", describe_devices);
}

}  // namespace taper::python

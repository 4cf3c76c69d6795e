#include "tools/bench/run/answers.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "formats/file_kind.h"
#include "formats/npy.h"
#include "formats/zip/archive.h"
#include "runtime/session.h"
#include "taper/compiler.h"
#include "tools/checker/tolerance.h"

namespace taper::bench {
namespace {

namespace fs = std::filesystem;

struct Output {
  std::string name;
  Tensor tensor;
};

/// A .npz gives `output0`, `output1` and so on if it has those, else its arrays in stored order.
std::vector<Output> read_outputs(const Words& files) {
  std::vector<Output> outputs;
  for (const std::string& path : files) {
    const std::string name = fs::path(path).filename();
    read_file(path, [&](const Bytes& file, FileKind kind) {
      if (kind == FileKind::Npy) return outputs.push_back({name, read_npy(file)});
      if (kind != FileKind::Zip) reject_file(kind, "a .npy or .npz file");
      const ZipReader zip(file);
      for (size_t k = 0; k < zip.names().size(); ++k) {
        const std::string numbered = fmt::format("output{}.npy", k);
        outputs.push_back({fmt::format("output{} of {}", k, name),
                           read_npy(zip.read(zip.contains(numbered) ? numbered : zip.names()[k]))});
      }
    });
  }
  return outputs;
}

/// The loosest tolerance that the suite gives for any part of the entry.
std::optional<double> given_tolerance(const Entry& entry) {
  return std::max({entry.module.model.tolerance, entry.module.compile.tolerance,
                   entry.run.tolerance, entry.device.tolerance});
}

/// Nothing for a file that taper cannot load, such as another engine's.
std::optional<Method> load_method(const std::string& file, const Words& weights,
                                  const std::string& name) try {
  const Program program = load_model(file, {weights.begin(), weights.end()}, Checksums::Ignore);
  return program.model().methods[program.methods().size() == 1 ? 0 : find_method(program, name)];
} catch (const Error&) {
  return std::nullopt;
}

std::optional<checker::Tolerance> tolerance_of_module(const Entry& entry,
                                                      const Commands& commands) {
  const ModelPart& model = entry.module.model;
  Words weights = commands.locate(model, model.weights);
  const std::optional<Method> source = load_method(commands.source(model), weights, model.method);
  const std::string file = commands.module_file(entry.module);
  if (file != commands.source(model)) {
    weights.clear();
    for (const auto& written : fs::directory_iterator(commands.module_folder(entry.module))) {
      if (written.path().extension() == ".ptd") weights.push_back(written.path());
    }
  }
  const std::optional<Method> program = load_method(file, weights, model.method);
  if (!program) return std::nullopt;
  const checker::Tolerances found = checker::default_tolerances(
      *program, source ? &*source : nullptr,
      entry.run.is_half_precision ? Precision::Float16 : Precision::Float32);
  return found.loss ? found.loss->outputs : found.rounding;
}

/// If the two answers differ only in how they resolve ties, the larger of their errors against
/// the reference engine, when that resolves them likewise.
std::optional<double> error_apart_from_ties(const ModelPart& model, const Commands& commands,
                                            const std::array<Words, 2>& answers, double tolerance,
                                            Deadline deadline) try {
  bool has_ties = false;
  double error = 0;
  for (const Words& answer : answers) {
    const Json report =
        execute(commands.check(model, answer, tolerance), deadline, commands.taper()).report();
    const Json& trial = report.at("methods").at(0).at("trials").at(0);
    has_ties |= trial.at("ties").get<bool>();
    error = std::max(error, trial.at("error").get<double>());
  }
  return has_ties ? std::optional(error) : std::nullopt;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::Cancelled) throw;
  return std::nullopt;
}

}  // namespace

Words written_outputs(const fs::path& folder, const ModelPart& model) {
  Words files;
  const auto add = [&](const fs::path& name) {
    const bool is_there = fs::exists(folder / name);
    if (is_there) files.push_back(folder / name);
    return is_there;
  };
  while (add(fmt::format("output{}.npy", files.size()))) {
  }
  if (!files.empty()) return files;
  for (const std::string& input : model.inputs) add(fs::path(input).filename());
  while (model.inputs.empty() && add(fmt::format("case{}.npz", files.size()))) {
  }
  return files;
}

double check_answer(const Entry& entry, const Commands& commands, const Words& written,
                    const Words& expected, Deadline deadline) {
  const std::vector<Output> got = read_outputs(written);
  const std::vector<Output> wanted = read_outputs(expected);
  require(got.size() == wanted.size() && !got.empty(), "it wrote {} outputs, and {} are expected",
          got.size(), wanted.size());
  const std::optional<double> given = given_tolerance(entry);
  std::optional<checker::Tolerance> of_module;
  double error = 0;
  for (size_t k = 0; k < got.size(); ++k) {
    const bool is_half = entry.run.is_half_precision || wanted[k].tensor.dtype() == DType::Float16;
    checker::Tolerance tolerance{given.value_or(is_half ? 1e-2 : 1e-4)};
    checker::Difference found = checker::difference(got[k].tensor, wanted[k].tensor, tolerance);
    // A large model takes long to load, so only one that is not exact is asked what it allows.
    if (found.wrong > 0 && !given) {
      if (!of_module) of_module = tolerance_of_module(entry, commands);
      tolerance = of_module.value_or(tolerance);
      found = checker::difference(got[k].tensor, wanted[k].tensor, tolerance);
    }
    if (found.wrong > 0) {
      const std::optional<double> rest =
          tolerance.is_by_norm
              ? std::nullopt
              : error_apart_from_ties(entry.module.model, commands, {written, expected},
                                      tolerance.limit, deadline);
      if (rest) return *rest;
      throw Error(ErrorKind::InvalidFile,
                  fmt::format("{} is wrong, to a tolerance of {}: {}", got[k].name,
                              to_text(tolerance), found.text),
                  "", entry.run.command.empty() ? "`taper check` finds the first wrong node" : "");
    }
    error = std::max(error, found.error);
  }
  return error;
}

}  // namespace taper::bench

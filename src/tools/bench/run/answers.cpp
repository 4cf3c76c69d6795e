#include "tools/bench/run/answers.h"

#include <algorithm>

#include "base/check.h"
#include "formats/file_kind.h"
#include "formats/npy.h"
#include "formats/zip/archive.h"
#include "tools/checker/difference.h"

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

/// The loosest tolerance that the suite gives for any part of the entry, or else by precision.
double tolerance_for(const Entry& entry, DType dtype) {
  const std::optional<double> given =
      std::max({entry.module.model.tolerance, entry.module.compile.tolerance, entry.run.tolerance,
                entry.device.tolerance});
  return given.value_or(entry.run.is_half_precision || dtype == DType::Float16 ? 1e-2 : 1e-4);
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

double check_answer(const Entry& entry, const Words& written, const Words& expected) {
  const std::vector<Output> got = read_outputs(written);
  const std::vector<Output> wanted = read_outputs(expected);
  require(got.size() == wanted.size() && !got.empty(), "it wrote {} outputs, and {} are expected",
          got.size(), wanted.size());
  double error = 0;
  for (size_t k = 0; k < got.size(); ++k) {
    const double tolerance = tolerance_for(entry, wanted[k].tensor.dtype());
    const checker::Difference found =
        checker::difference(got[k].tensor, wanted[k].tensor, tolerance);
    if (found.wrong > 0) {
      throw Error(
          ErrorKind::InvalidFile,
          fmt::format("{} is wrong, to a tolerance of {}: {}", got[k].name, tolerance, found.text),
          "", entry.run.command.empty() ? "`taper check` finds the first wrong node" : "");
    }
    error = std::max(error, found.error);
  }
  return error;
}

}  // namespace taper::bench

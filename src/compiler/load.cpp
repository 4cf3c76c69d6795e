// Reads a model, and the inputs that are stored with it, from a file of any kind.

#include "base/check.h"
#include "formats/bpte.h"
#include "formats/file_kind.h"
#include "formats/zip/archive.h"
#include "import/pt2/pt2.h"
#include "runtime/program.h"
#include "taper/compiler.h"

namespace taper {
namespace {

Program load_any(const InputFile& input, const std::vector<InputFile>& weights,
                 Checksums checksums) {
  const auto read_archive = [&](const Bytes& file, FileKind kind) -> std::optional<Program> {
    if (kind == FileKind::Pte || kind == FileKind::BundledProgram) return std::nullopt;
    if (kind != FileKind::Zip)
      reject_file(kind, "a torch.export archive (.pt2) or an ExecuTorch program (.pte)");
    if (!weights.empty())
      fail(ErrorKind::InvalidArgument, "a .pt2 holds its own weights, and takes no .ptd");
    if (checksums == Checksums::Verify) ZipReader(file).verify();
    Model model = pt2::read_model(file);
    model.files = {file};
    return Program(std::make_shared<Model>(std::move(model)));
  };
  const std::optional<Program> archive = read_file(input, read_archive);
  return archive ? *archive : load_pte(input, weights, checksums);
}

}  // namespace

Program load_model(const std::filesystem::path& path) { return load_model(path, {}); }

Program load_model(const std::filesystem::path& path,
                   const std::vector<std::filesystem::path>& weights) {
  return load_model(path, weights, Checksums::Verify);
}

Program load_model(const std::filesystem::path& path,
                   const std::vector<std::filesystem::path>& weights, Checksums checksums) {
  return load_any(InputFile::open(path), InputFile::open(weights), checksums);
}

Program load_model_from_memory(const MemoryFile& file, const std::vector<MemoryFile>& weights,
                               Checksums checksums) {
  return load_any(InputFile::of(file, kProgramInMemory), InputFile::of_weights(weights), checksums);
}

std::optional<std::vector<Tensor>> load_example_inputs(const std::filesystem::path& path) {
  return read_file(path, [](const Bytes& file, FileKind kind) {
    return kind == FileKind::Zip ? pt2::read_example_inputs(file) : std::nullopt;
  });
}

std::vector<TestCase> load_test_cases(const std::filesystem::path& path,
                                      const std::string& method) {
  return read_file(path, [&](const Bytes& file, FileKind kind) {
    std::vector<TestCase> cases;
    if (kind != FileKind::BundledProgram) return cases;
    bpte::Bundle bundle = bpte::read(file);
    for (bpte::Case& stored : bundle.cases[method])
      cases.push_back({std::move(stored.inputs), std::move(stored.expected)});
    return cases;
  });
}

}  // namespace taper

#include "runtime/program.h"

#include "base/check.h"
#include "formats/allowance.h"
#include "formats/bpte.h"
#include "formats/checksums.h"
#include "formats/file_kind.h"
#include "formats/weight_files.h"
#include "import/pte/import.h"
#include "runtime/prepared_program.h"
#include "taper/runtime.h"

namespace taper {
namespace {

TensorInfo describe_tensor(std::string name, const TensorType& type) {
  return {std::move(name), type.dtype, largest_dims(type.shape)};
}

MethodInfo describe_method(const Method& method) {
  MethodInfo info{method.name, {}, {}};
  for (const Parameter& parameter : method.interface.parameters) {
    info.inputs.push_back(
        describe_tensor(parameter.name, method.input_type(std::ssize(info.inputs))));
    info.inputs.back().baked_value = parameter.baked_value;
  }
  for (int64_t k = 0; k < method.output_count(); ++k) {
    const std::vector<std::string>& names = method.interface.output_names;
    const bool is_named = k < std::ssize(names) && !names[k].empty();
    info.outputs.push_back(
        describe_tensor(is_named ? names[k] : fmt::format("output{}", k), method.output_type(k)));
  }
  return info;
}

}  // namespace

Program::Program(std::shared_ptr<const Model> model)
    : model_(std::move(model)), prepared_(std::make_shared<PreparedProgram>(model_)) {
  for (const Method& method : model_->methods) methods_.push_back(describe_method(method));
}

std::optional<std::span<const std::byte>> Program::file(std::string_view name) const {
  const auto found = model_->stored_files.find(name);
  if (found == model_->stored_files.end()) return std::nullopt;
  found->second.require_unchanged();
  return std::span(found->second.data(), found->second.size());
}

Program Program::load(const std::filesystem::path& path) { return load(path, {}); }

Program Program::load(const std::filesystem::path& path,
                      const std::vector<std::filesystem::path>& weights) {
  return load(path, weights, Checksums::Verify);
}

Program Program::load(const std::filesystem::path& path,
                      const std::vector<std::filesystem::path>& weights, Checksums checksums) {
  return load_pte(InputFile::open(path), InputFile::open(weights), checksums);
}

Program Program::load_from_memory(const MemoryFile& file, const std::vector<MemoryFile>& weights,
                                  Checksums checksums) {
  return load_pte(InputFile::of(file, kProgramInMemory), InputFile::of_weights(weights), checksums);
}

Program load_pte(const InputFile& program, const std::vector<InputFile>& weights,
                 Checksums checksums) {
  const WeightFiles external = read_weights(weights, checksums);
  return read_file(program, [&](const Bytes& file, FileKind /*kind*/) {
    const Bytes stored = stored_program(file);
    if (checksums == Checksums::Verify) verify_checksums(stored);
    const flat::Allowance allowance(stored);
    Model model = while_unchanged(external.files,
                                  [&] { return import_pte(pte::read(stored), external.entries); });
    model.files = external.files;
    model.files.push_back(file);
    return Program(std::make_shared<Model>(std::move(model)));
  });
}

}  // namespace taper

// The pipeline from a model file to a .pte.
#include "taper/compiler.h"

#include <algorithm>

#include "backends/portable/portable.h"
#include "base/check.h"
#include "formats/file_kind.h"
#include "lift/lift.h"
#include "passes/optimise.h"
#include "passes/states.h"
#include "pt2/pt2.h"

namespace taper {
namespace {

std::vector<Method> gather_methods(const Program& model, const CompileOptions& options) {
  std::vector<Method> methods = model.model().methods;
  for (const auto& [name, other] : options.methods) {
    if (other.methods().size() != 1)
      fail(ErrorKind::InvalidArgument, "the model for method '{}' has {} methods of its own", name,
           other.methods().size());
    if (std::ranges::find(methods, name, &Method::name) != methods.end())
      fail(ErrorKind::InvalidArgument, "there already is a method '{}'", name);
    methods.push_back(other.model().methods[0]);
    methods.back().name = name;
  }
  settle_states(methods);
  return methods;
}

}  // namespace

Program load_model(const std::filesystem::path& path) {
  const Bytes file = Bytes::map_file(path);
  try {
    const FileKind kind = identify(file);
    if (kind != FileKind::Zip && kind != FileKind::Pte)
      reject_file(kind, "a torch.export archive (.pt2) or an ExecuTorch program (.pte)");
    return Program(std::make_shared<Model>(kind == FileKind::Zip ? pt2::read_model(file)
                                                                 : lift(pte::read(file))));
  } catch (const Error& error) {
    throw with_context(error, path.native());
  }
}

std::optional<std::vector<Tensor>> load_example_inputs(const std::filesystem::path& path) {
  const Bytes file = Bytes::map_file(path);
  try {
    return identify(file) == FileKind::Zip ? pt2::read_example_inputs(file) : std::nullopt;
  } catch (const Error& error) {
    throw with_context(error, path.native());
  }
}

CompileReport compile(const Program& model, const std::filesystem::path& output,
                      const CompileOptions& options) {
  if (options.backend != "portable")
    unsupported("there is no backend '{}' in this build, which has: portable", options.backend);
  CompileReport report;
  pte::PendingProgram program;
  portable::DataPool data(program);
  SourceInfo sources;
  for (Method& method : gather_methods(model, options)) {
    method.graph = optimise(std::move(method.graph));
    portable::EmittedMethod emitted = portable::emit(method, data);
    if (options.strip) emitted.source.origins.clear();
    report.instructions += std::ssize(emitted.plan.instructions);
    report.arena_bytes = std::max(report.arena_bytes, emitted.plan.arena_bytes.back());
    sources[method.name] = std::move(emitted.source);
    program.plans.push_back(std::move(emitted.plan));
  }
  for (const pte::PendingData& constant : program.constants) report.weight_bytes += constant.size;
  const std::string source_info = serialise(sources);
  program.named_data[std::string(kSourceInfoKey)] = {
      std::ssize(source_info),
      [&](AtomicFile& file) { file.write(source_info.data(), std::ssize(source_info)); }};

  AtomicFile file(output);
  pte::write(program, file);
  file.commit();
  report.file_bytes = file.size();
  return report;
}

}  // namespace taper

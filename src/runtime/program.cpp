#include "base/check.h"
#include "formats/bpte.h"
#include "formats/file_kind.h"
#include "formats/weight_files.h"
#include "lift/lift.h"
#include "taper/runtime.h"

namespace taper {
namespace {

TensorInfo describe_tensor(std::string name, const TensorType& type) {
  return {std::move(name), type.dtype, largest_dims(type.shape)};
}

MethodInfo describe_method(const Method& method) {
  MethodInfo info{method.name, {}, {}};
  const Graph& graph = method.graph;
  for (const Parameter& parameter : method.interface.parameters) {
    info.inputs.push_back(
        describe_tensor(parameter.name, graph[graph.inputs[info.inputs.size()]].type));
    info.inputs.back().baked_value = parameter.baked_value;
  }
  for (int64_t k = 0; k < method.output_count(); ++k) {
    info.outputs.push_back(
        describe_tensor(fmt::format("output{}", k), graph[graph.outputs[k]].type));
  }
  return info;
}

}  // namespace

Program::Program(std::shared_ptr<const Model> model) : model_(std::move(model)) {
  for (const Method& method : model_->methods) methods_.push_back(describe_method(method));
}

Program Program::load(const std::filesystem::path& path) { return load(path, {}); }

Program Program::load(const std::filesystem::path& path,
                      const std::vector<std::filesystem::path>& weights) {
  const ptd::Weights external = read_weights(weights);
  return read_file(path, [&](Bytes file, FileKind kind) {
    if (kind == FileKind::BundledProgram) {
      file = bpte::read(file).program;
      kind = identify(file);
    }
    if (kind != FileKind::Pte) reject_file(kind, "an ExecuTorch program (.pte)");
    return Program(std::make_shared<Model>(lift(pte::read(file), external)));
  });
}

}  // namespace taper

// The pipeline from a model file to a .pte.
#include "taper/compiler.h"

#include <algorithm>
#include <list>
#include <numeric>
#include <set>

#include "base/check.h"
#include "base/escape.h"
#include "compiler/arena_limit.h"
#include "compiler/bound_sizes.h"
#include "compiler/output_files.h"
#include "emit/delegates/openvino/openvino.h"
#include "emit/delegates/vulkan/vulkan.h"
#include "emit/delegates/xnnpack/xnnpack.h"
#include "emit/emit.h"
#include "emit/etrecord/etrecord.h"
#include "graph/builder.h"
#include "passes/composites.h"
#include "passes/optimize.h"
#include "passes/states.h"
#include "quantize/quantize.h"

namespace taper {
namespace {

Method constant_method(const std::string& name, const std::vector<Literal>& values) {
  Builder builder;
  Interface interface;
  Values outputs;
  for (const Literal& value : values) {
    interface.literal_outputs.emplace(outputs.size(), value);
    outputs.push_back(builder.constant(to_tensor(value)));
  }
  return {name, std::move(interface), builder.finish(outputs)};
}

const std::vector<Method>& methods_of(const Program& program) {
  if (!program.model().has_opaque_parts) return program.model().methods;
  throw Error(ErrorKind::Unsupported, "an OpenVINO payload cannot be compiled again", "",
              "use the .pt2 that it was made from");
}

std::vector<Method> gather_methods(const Program& model, const CompileOptions& options) {
  std::vector<Method> methods = methods_of(model);
  const auto add = [&](const std::string& name, Method method) {
    if (std::ranges::find(methods, name, &Method::name) != methods.end())
      fail(ErrorKind::InvalidArgument, "there already is a method '{}'", name);
    methods.push_back(std::move(method));
    methods.back().name = name;
  };
  for (const auto& [name, other] : options.methods) {
    if (other.methods().size() != 1)
      fail(ErrorKind::InvalidArgument, "the model for method '{}' has {} methods of its own", name,
           other.methods().size());
    add(name, methods_of(other)[0]);
  }
  for (const auto& [name, values] : options.constants) add(name, constant_method(name, values));
  return methods;
}

pte::PendingData pending(const Bytes& bytes) {
  return {bytes.size(), [bytes](AtomicFile& file) { file.write(bytes.data(), bytes.size()); }};
}

/// Of two with one name, the first that is added stays.
void add_stored_files(const Program& model, const CompileOptions& options,
                      pte::PendingProgram& program) {
  const auto add = [&](const std::string& name, const Bytes& bytes) {
    program.named_data.try_emplace(std::string(kStoredFilePrefix) + name, pending(bytes));
  };
  for (const auto& [name, contents] : options.files) add(name, Bytes::holding(contents));
  for (const auto& [name, bytes] : model.model().stored_files) add(name, bytes);
  for (const auto& [method, other] : options.methods)
    for (const auto& [name, bytes] : other.model().stored_files) add(name, bytes);
}

size_t count_uses_of_states(const std::vector<Method>& methods) {
  size_t count = 0;
  for (const Method& method : methods) count += method.interface.states.size();
  return count;
}

/// Null for the portable backend, which has no delegate.
std::unique_ptr<emit::Delegator> open_backend(const CompileOptions& options,
                                              CompileReport& report) {
  check_quantization(options);
  if (options.backend == "vulkan")
    return std::make_unique<emit::vulkan::Backend>(emit::vulkan::parse_specs(options.specs),
                                                   &report.warnings);
#if TAPER_WITH_OPENVINO
  if (options.backend == "openvino") {
    auto backend = std::make_unique<openvino::Backend>(options.specs);
    backend->require_device();
    if (!options.weights_output.empty())
      report.warnings.emplace_back(
          "an OpenVINO payload keeps its weights, so the .ptd has only the others");
    return backend;
  }
#endif
  if (options.backend != "portable" && options.backend != "xnnpack") {
    unsupported("there is no backend '{}' in this build, which has: portable, xnnpack, vulkan{}",
                options.backend, TAPER_WITH_OPENVINO != 0 ? ", openvino" : "");
  }
  if (!options.specs.empty()) {
    fail(ErrorKind::InvalidArgument, "the {} backend takes no specs, and got '{}'", options.backend,
         options.specs.begin()->first);
  }
  return options.backend == "xnnpack" ? std::make_unique<emit::xnnpack::Backend>(&report.warnings)
                                      : nullptr;
}

/// One call in the model counts once for each reason, however many nodes it became.
void add_left_outside(const std::vector<emit::OutsideNode>& nodes, std::vector<LeftOutside>& rows) {
  std::set<std::pair<const Origin*, std::string>> counted;
  for (const emit::OutsideNode& node : nodes) {
    const Origin* origin = node.origins.empty() ? nullptr : node.origins[0].get();
    if (origin != nullptr && !counted.emplace(origin, node.reason).second) continue;
    auto row = std::ranges::find_if(rows, [&](const LeftOutside& each) {
      return each.op == node.op && each.reason == node.reason;
    });
    if (row == rows.end())
      row = rows.insert(row, {node.op, node.reason, location_of(node.origins)});
    ++row->count;
  }
}

std::string custom_operator_warning(const std::string& kernel, const emit::CustomOperatorUse& use) {
  const CustomCall& call = *use.call;
  std::string target =
      fmt::format("{}.{}", call.name, call.overload.empty() ? "default" : call.overload);
  target.replace(target.find("::"), 2, ".");
  const std::string_view assumption =
      call.has_schema
          ? ""
          : "\n  the .pt2 lacks its schema, so it is taken to mutate nothing, and trailing "
            "arguments that have their defaults are left out; taper.compile in Python "
            "reads the schema";
  const std::string advice = fmt::format(
      "\n  to do without, decompose it before saving: "
      "program.run_decompositions({{torch.ops.{}: function}})",
      target);
  return fmt::format(
      "the program needs a kernel for the custom operator {}: the application must give taper one, "
      "or register {} with ExecuTorch\n  at {}{}{}",
      call.name, kernel, use.location, call.is_from_export ? advice : "", assumption);
}

void add_to_report(const emit::EmittedMethod& method, CompileReport& report) {
  report.instructions += std::ssize(method.plan.instructions);
  report.delegates += std::ssize(method.plan.delegates);
  report.delegated_calls += std::ssize(method.source.delegated_origins);
  const Dims& arenas = method.plan.arena_bytes;
  report.arena_bytes = std::max(report.arena_bytes, std::reduce(arenas.begin(), arenas.end()));
  add_left_outside(method.left_outside, report.left_outside);
  report.may_lose_nan.insert(method.may_lose_nan.begin(), method.may_lose_nan.end());
  for (const auto& [op, location] : method.missing_kernels) {
    report.warnings.push_back(fmt::format(
        "the program runs here, but ExecuTorch will need a kernel for {}\n  at {}", op, location));
  }
  for (const auto& [kernel, use] : method.custom_operators) {
    std::string warning = custom_operator_warning(kernel, use);
    if (std::ranges::count(report.warnings, warning) == 0)
      report.warnings.push_back(std::move(warning));
  }
}

SourceInfo without_origins(SourceInfo sources) {
  for (auto& [name, source] : sources) {
    source.origins.clear();
    source.delegated_origins.clear();
    source.values.clear();
  }
  return sources;
}

/// The files wait for their commit, so that none appears unless all are written.
std::list<AtomicFile> write_files(const pte::PendingProgram& program,
                                  const ptd::PendingWeights& weights, const SourceInfo& sources,
                                  const std::filesystem::path& output,
                                  const CompileOptions& options, CompileReport& report) {
  // The program is committed last, so that it never appears without its weights.
  std::list<AtomicFile> files;
  AtomicFile& file = files.emplace_back(output);
  pte::write(program, file);
  file.close();
  if (!options.weights_output.empty())
    ptd::write(weights, files.emplace_front(options.weights_output));
  if (!options.etrecord_output.empty()) {
    etrecord::write(Bytes::map_file(file.temporary_path()), sources,
                    files.emplace_front(options.etrecord_output));
  }
  report.file_bytes = file.size();
  for (const pte::PendingData& constant : program.constants) report.weight_bytes += constant.size;
  for (const auto& [key, data] : program.named_data) {
    if (key != kSourceInfoKey && !key.starts_with(kStoredFilePrefix))
      report.weight_bytes += data.size;
  }
  for (const auto& [key, entry] : weights) report.weight_bytes += entry.data.size;
  return files;
}

std::list<AtomicFile> compile_to_files(const Program& model, const std::filesystem::path& output,
                                       const CompileOptions& options, CompileReport& report) {
  const std::unique_ptr<emit::Delegator> delegator = open_backend(options, report);
  require_distinct({{"the program", output},
                    {"its weights", options.weights_output},
                    {"its ETRecord", options.etrecord_output}});
  std::vector<Method> methods = gather_methods(model, options);
  const std::vector<State> states = settle_states(methods);
  SizeBounder bounder(options.max_sizes, report.warnings);
  for (Method& method : methods) bounder.bound(method);
  bounder.require_all_used();
  for (Method& method : methods) {
    if (delegator != nullptr)
      method.graph = resolve_composites(std::move(method.graph), FusedKernels::No);
    method.graph = optimize(std::move(method.graph));
  }
  if (wants_quantization(options))
    report.quantization = quantize_weights(methods, options, report.warnings);

  const bool shares_state = count_uses_of_states(methods) > states.size();
  if (shares_state) {
    report.warnings.emplace_back(
        "methods share state, which ExecuTorch does only with share_memory_arenas, and if it "
        "loads them all before the first call");
  }
  pte::PendingProgram program;
  ptd::PendingWeights weights;
  const bool has_several = methods.size() - options.constants.size() > 1;
  if (has_several && !options.etrecord_output.empty())
    report.warnings.emplace_back(
        "ExecuTorch's Inspector takes one method, so the ETRecord has only 'forward', or else the "
        "first");
  emit::DataPool data(program, options.weights_output.empty() ? nullptr : &weights, has_several);
  data.add_states(states, shares_state);
  SourceInfo sources;
  for (const Method& method : methods) {
    emit::EmittedMethod emitted = emit::emit(method, data, delegator.get());
    check_arena(method, emitted, report.warnings);
    add_to_report(emitted, report);
    sources[method.name] = std::move(emitted.source);
    program.plans.push_back(std::move(emitted.plan));
  }
  program.named_data[std::string(kSourceInfoKey)] =
      pending(Bytes::holding(serialize(options.strip ? without_origins(sources) : sources)));
  add_stored_files(model, options, program);
  return write_files(program, weights, sources, output, options, report);
}

}  // namespace

void check_backend(const CompileOptions& options) {
  CompileReport unused;
  open_backend(options, unused);
}

CompileReport compile(const Program& model, const std::filesystem::path& output,
                      const CompileOptions& options) {
  std::vector<Bytes> sources = model.model().files;
  for (const auto& [name, other] : options.methods)
    std::ranges::copy(other.model().files, std::back_inserter(sources));
  CompileReport report;
  std::list<AtomicFile> files =
      while_unchanged(sources, [&] { return compile_to_files(model, output, options, report); });
  AtomicFile::commit_all(files);
  for (std::string& warning : report.warnings) warning = escape_controls(warning);
  return report;
}

}  // namespace taper

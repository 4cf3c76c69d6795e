#include "tools/bench/configs/export.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "tools/bench/configs/pack.h"
#include "tools/bench/suite/selection.h"

namespace taper::bench {
namespace {

using namespace record;
using Type = Json::value_t;

/// Each record has all of IREE's fields. Ours are in a field of their own, `taper`.
class PackWriter {
 public:
  void add_run(const Entry& entry, const Timing& timing) {
    const RunPart& run = entry.run;
    const DevicePart& device = entry.device;
    Words flags = run_flags(entry);
    append(flags, timing_flags(timing));
    const Json execution = {{"id", run.id},     {"name", run.name}, {"tags", run.tags},
                            {"loader", "NONE"}, {"driver", "ANY"},  {"extra_flags", run.flags}};
    const Json spec = {{"id", device.id},
                       {"name", device.name},
                       {"device_name", device.name},
                       {"tags", device.tags},
                       {"host_environment", "LINUX"},
                       {"architecture", "ANY"},
                       {"device_parameters", Words{device.device}}};
    const Json inputs = {{"id", kInputsId},
                         {"model_id", ""},
                         {"name", "the model's"},
                         {"tags", Words()},
                         {"data_format", "NUMPY_NPY"},
                         {"source_url", ""}};
    roots_.push_back(put(kRun, {{"composite_id", entry.id()},
                                {"name", entry.name()},
                                {"tags", Words()},
                                {"presets", Words()},
                                {"module_generation_config", put_module(entry.module)},
                                {"module_execution_config", put(kExecution, execution)},
                                {"target_device_spec", put(kDevice, spec)},
                                {"input_data", put(kInputs, inputs)},
                                {"run_flags", flags},
                                {"tool", run.command.empty() ? "TAPER_RUN" : "COMMAND"},
                                {"taper", {{"command", run.command}}}}));
  }

  void add_module(const Module& module) {
    if (!folders_.contains(folder_of(module))) roots_.push_back(put_module(module));
  }

  /// `key` is what the pack is called.
  Json finish(const std::string& key) const {
    return {{"module_dir_paths", folders_},
            {key, {{"root_obj", roots_}, {"keyed_obj_map", records_}}}};
  }

 private:
  static std::string folder_of(const Module& module) {
    return Commands("", "").module_folder(module).filename();
  }

  std::string put(std::string_view type, const Json& record) {
    std::string id = record.begin().value();
    records_.try_emplace(fmt::format("{}:{}", type, id), record);
    return id;
  }

  std::string put_model(const ModelPart& model) {
    const Json source = {
        {"id", model.id},
        {"name", model.name},
        {"tags", model.tags},
        {"source_type", kOurSource},
        {"source_url", model.source},
        {"entry_function", model.method},
        {"input_types", Words()},
        {"taper",
         {{"import", model.import}, {"weights", model.weights}, {"inputs", model.inputs}}}};
    const Json import = {{"id", kImportId},
                         {"name", kImportId},
                         {"tool", "NONE"},
                         {"dialect_type", "NONE"},
                         {"import_flags", Words()}};
    return put(kImportedModel, {{"composite_id", imported_id(model)},
                                {"name", model.name},
                                {"model", put(kModel, source)},
                                {"import_config", put(kImport, import)}});
  }

  std::string put_module(const Module& module) {
    const CompilePart& compile = module.compile;
    folders_.insert(folder_of(module));
    const Json config = {
        {"id", compile.id},
        {"name", compile.name},
        {"tags", compile.tags},
        {"compile_targets", Json::array()},
        {"extra_flags", compile.flags},
        {"taper",
         {{"backend", compile.backend}, {"command", compile.command}, {"output", compile.output}}}};
    return put(kGeneration, {{"composite_id", module.id()},
                             {"name", module.name()},
                             {"tags", Words()},
                             {"presets", Words()},
                             {"imported_model", put_model(module.model)},
                             {"compile_config", put(kCompile, config)},
                             {"compile_flags", compile.flags}});
  }

  Words roots_;
  std::map<std::string, Json> records_;
  std::set<std::string> folders_;
};

const Json& our_field(const Json& record, const std::string& key, Json::value_t type) {
  const std::string owner = record.at("name").dump();
  const Json& value =
      member(member(record, "taper", Json::value_t::object, owner), key, type, owner);
  require(std::ranges::all_of(value, &Json::is_string), "'{}' of {} holds more than strings", key,
          owner);
  return value;
}

}  // namespace

Json execution_config(const Suite& suite) {
  Json config = Json::object();
  for (const Entry& first : suite.entries) {
    const DevicePart& device = first.device;
    if (config.contains(device.name)) continue;
    Json shards = Json::array();
    for (int64_t index = 0; index < device.shards; ++index) {
      PackWriter pack;
      for (const Entry& entry : in_shard(suite.entries, {index, device.shards})) {
        if (entry.device.name == device.name) pack.add_run(entry, suite.timing);
      }
      shards.push_back({{"index", index}});
      shards.back().update(pack.finish("run_configs"));
    }
    config[device.name] = {
        {"host_environment", {{"platform", "linux"}, {"architecture", device.architecture}}},
        {"shards", std::move(shards)}};
  }
  return config;
}

Json compilation_config(const Suite& suite) {
  PackWriter pack;
  for (const Entry& entry : suite.entries) pack.add_module(entry.module);
  return pack.finish("generation_configs");
}

bool is_ours(const Json& generation) {
  return generation.at("imported_model").at("model").at("source_type") == kOurSource;
}

Module module_of(const Json& generation) {
  const Json& model = generation.at("imported_model").at("model");
  const Json& compile = generation.at("compile_config");
  Module module;
  module.model.name = model.at("name");
  module.model.id = model.at("id");
  module.model.source = model.at("source_url");
  module.model.method = model.at("entry_function");
  our_field(model, "import", Type::array).get_to(module.model.import);
  our_field(model, "weights", Type::array).get_to(module.model.weights);
  our_field(model, "inputs", Type::array).get_to(module.model.inputs);
  module.compile.name = compile.at("name");
  module.compile.id = compile.at("id");
  module.compile.backend = our_field(compile, "backend", Type::string);
  module.compile.output = our_field(compile, "output", Type::string);
  our_field(compile, "command", Type::array).get_to(module.compile.command);
  generation.at("compile_flags").get_to(module.compile.flags);
  return module;
}

Words tool_of(const Json& run) { return our_field(run, "command", Json::value_t::array); }

}  // namespace taper::bench

#include "tools/bench/configs/pack.h"

#include <algorithm>

#include "base/check.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

using Type = Json::value_t;

struct Field {
  std::string key;
  /// The field's JSON type. `discarded` takes any.
  Type type = Type::string;
  std::string_view refers_to = {};
  /// An enumeration's members: IREE's from July 2023 to August 2024, and then ours.
  Words members = {};
};

Field texts(std::string key) { return {std::move(key), Type::array}; }
Field reference(std::string key, std::string_view type) {
  return {std::move(key), Type::string, type};
}
Field one_of(std::string key, Words members) {
  return {std::move(key), Type::string, {}, std::move(members)};
}

Field architecture(std::string key) {
  return one_of(std::move(key),
                {"VMVX_GENERIC", "X86_64_CASCADELAKE", "ARMV8_2_A_GENERIC", "ARMV9_A_GENERIC",
                 "RV64_GENERIC", "RV32_GENERIC", "QUALCOMM_ADRENO", "ARM_VALHALL", "NVIDIA_AMPERE",
                 "NVIDIA_PASCAL", "CUDA_SM70", "CUDA_SM80", "ANY"});
}

std::vector<Field> target_fields() {
  return {
      one_of("target_backend", {"LLVM_CPU", "CUDA", "ROCM", "VMVX", "METAL_SPIRV", "VULKAN_SPIRV"}),
      architecture("target_architecture"),
      one_of("target_abi", {"VMVX", "LINUX_GNU", "LINUX_ANDROID29", "VULKAN_ANDROID30",
                            "VULKAN_ANDROID31", "VULKAN_LINUX"})};
}

/// The fields that both of IREE's layouts have, apart from the id and the name.
std::vector<Field> fields_of(std::string_view type) {
  using namespace record;
  if (type == kRun) {
    return {texts("tags"),
            texts("presets"),
            reference("module_generation_config", kGeneration),
            reference("module_execution_config", kExecution),
            reference("target_device_spec", kDevice),
            reference("input_data", kInputs),
            texts("run_flags"),
            one_of("tool", {"IREE_BENCHMARK_MODULE", "TAPER_RUN", "COMMAND"})};
  }
  if (type == kGeneration) {
    return {texts("tags"), texts("presets"), reference("imported_model", kImportedModel),
            reference("compile_config", kCompile), texts("compile_flags")};
  }
  if (type == kImportedModel)
    return {reference("model", kModel), reference("import_config", kImport)};
  if (type == kModel) {
    return {texts("tags"),
            one_of("source_type", {"EXPORTED_LINALG_MLIR", "EXPORTED_STABLEHLO_MLIR",
                                   "EXPORTED_TFLITE", std::string(kOurSource)}),
            {"source_url"},
            {"entry_function"},
            texts("input_types")};
  }
  if (type == kImport) {
    return {one_of("tool", {"NONE", "TF_IMPORTER", "TFLITE_IMPORTER"}),
            one_of("dialect_type", {"NONE", "TOSA", "STABLEHLO", "MHLO"}), texts("import_flags")};
  }
  if (type == kCompile)
    return {texts("tags"), {"compile_targets", Type::array}, texts("extra_flags")};
  if (type == kExecution) {
    return {texts("tags"),
            one_of("loader", {"NONE", "EMBEDDED_ELF", "VMVX_MODULE", "SYSTEM_LIBRARY"}),
            one_of("driver", {"LOCAL_SYNC", "LOCAL_TASK", "CUDA", "VULKAN", "ANY"}),
            texts("extra_flags")};
  }
  if (type == kDevice) {
    return {{"device_name"},
            texts("tags"),
            one_of("host_environment", {"LINUX_X86_64", "LINUX_RISCV_64", "LINUX_RISCV_32",
                                        "ANDROID_ARMV8_2_A", "LINUX"}),
            architecture("architecture"),
            {"device_parameters", Type::discarded}};
  }
  return {};
}

void check_field(const Json& record, const Field& field, const std::string& owner) {
  if (field.type == Type::discarded)
    return require(record.contains(field.key), "{} has no '{}'", owner, field.key);
  const Json& value = member(record, field.key, field.type, owner);
  if (field.key == "compile_targets") {
    for (const Json& target : value) {
      for (const Field& part : target_fields()) check_field(target, part, "a target of " + owner);
    }
  } else if (value.is_array()) {
    require(std::ranges::all_of(value, &Json::is_string), "'{}' of {} holds more than strings",
            field.key, owner);
  } else if (!field.members.empty() &&
             std::ranges::count(field.members, value.get<std::string>()) == 0) {
    throw Error(ErrorKind::InvalidFile,
                fmt::format("{} has the unknown {} {}", owner, field.key, value.dump()), "",
                text::suggestion(value.get<std::string>(), field.members));
  }
}

}  // namespace

std::vector<Json> PackReader::read(const Json& pack, std::string_view root_type) {
  const Json& records = member(pack, "keyed_obj_map", Type::object, "a list of configs");
  std::vector<Json> roots;
  for (const Json& id : member(pack, "root_obj", Type::array, "a list of configs"))
    roots.push_back(resolve(records, root_type, id));
  return roots;
}

const Json& PackReader::resolve(const Json& records, std::string_view type, const Json& id) {
  require(id.is_string(), "an id of {} is a JSON {}", type, id.type_name());
  const std::string key = fmt::format("{}:{}", type, id.get<std::string>());
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const std::string owner = text::printable(key);
  require(records.contains(key), "the record {} is referred to, but is not there", owner);
  Json record = records.at(key);
  const bool is_composite =
      type == record::kRun || type == record::kGeneration || type == record::kImportedModel;
  check_field(record, {is_composite ? "composite_id" : "id"}, owner);
  check_field(record, {"name"}, owner);
  for (const Field& field : fields_of(type)) {
    check_field(record, field, owner);
    if (!field.refers_to.empty())
      record[field.key] = resolve(records, field.refers_to, record[field.key]);
  }
  return known_[key] = std::move(record);
}

}  // namespace taper::bench

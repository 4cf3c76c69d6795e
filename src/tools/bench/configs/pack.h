// IREE's "pack": a list of root ids, and a map from "<type>:<id>" to records that name each other.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/bench/json_file.h"
#include "tools/bench/suite/suite.h"

namespace taper::bench {

namespace record {
inline constexpr std::string_view kRun = "iree_e2e_model_run_configs";
inline constexpr std::string_view kGeneration = "iree_module_generation_configs";
inline constexpr std::string_view kImportedModel = "iree_imported_models";
inline constexpr std::string_view kModel = "models";
inline constexpr std::string_view kImport = "iree_import_configs";
inline constexpr std::string_view kCompile = "iree_compile_configs";
inline constexpr std::string_view kExecution = "iree_module_execution_configs";
inline constexpr std::string_view kDevice = "device_specs";
inline constexpr std::string_view kInputs = "model_input_data";

/// The `source_type` of our models. A record that leads to one is ours, and has more fields.
inline constexpr std::string_view kOurSource = "TAPER_SOURCE";
}  // namespace record

/// Checks the records of packs. As in IREE, the first record that it reads under a key stands for
/// any later one.
class PackReader {
 public:
  /// The root records, with each reference replaced by the record that it names.
  std::vector<Json> read(const Json& pack, std::string_view root_type);

 private:
  const Json& resolve(const Json& records, std::string_view type, const Json& id);

  std::map<std::string, Json> known_;
};

}  // namespace taper::bench

#include "tools/ops/build_files.h"

#include <yaml-cpp/emitter.h>

#include <algorithm>

#include "aten/schema.h"

namespace taper::ops {
namespace {

using YAML::BeginMap;
using YAML::BeginSeq;
using YAML::EndMap;
using YAML::EndSeq;

/// "aten::add.out" gives "torch::executor::add_out". As in ExecuTorch's template, the underscore
/// stays where the overload has no name.
std::string kernel_name(const std::string& op) {
  std::string name = op.substr(op.find("::") + 2);
  if (name.find('.') == std::string::npos) name += '.';
  std::ranges::replace(name, '.', '_');
  return "torch::executor::" + name;
}

std::string function_entry(const std::string& op, const std::string& schema) {
  YAML::Emitter out;
  out << BeginSeq << BeginMap;
  out << "func" << schema;
  out << "variants" << "function";
  out << "dispatch" << BeginMap << "CPU" << kernel_name(op) << EndMap;
  out << EndMap << EndSeq;
  return std::string(out.c_str()) + "\n";
}

// Names and paths are always quoted, since yaml-cpp leaves such text as `yes` or `1.5` bare.

void write_key(YAML::Emitter& out, const std::string& name) {
  // A plain key may take 1024 characters, and an escape turns one byte into four.
  if (name.size() > 250) out << YAML::LongKey;
  out << YAML::DoubleQuoted << name;
}

void write_list(YAML::Emitter& out, const std::set<std::string>& items) {
  out << BeginSeq;
  for (const std::string& item : items) out << YAML::DoubleQuoted << item;
  out << EndSeq;
}

}  // namespace

FunctionsYaml functions_yaml(const Usage& usage) {
  FunctionsYaml file;
  for (const OperatorUse& op : usage.operators) {
    if (const std::optional<std::string> schema = aten::find_schema(op.name)) {
      file.text += (file.text.empty() ? "" : "\n") + function_entry(op.name, *schema);
    } else {
      file.left_out.push_back(op.name);
    }
  }
  if (file.text.empty()) file.text = "[]\n";
  return file;
}

std::string selected_operators_yaml(const Usage& usage) {
  std::vector<OperatorUse> operators = usage.operators;
  std::ranges::sort(operators, {}, &OperatorUse::name);

  YAML::Emitter out;
  out.SetOutputCharset(YAML::EscapeNonAscii);
  out << BeginMap;
  out << "build_features" << YAML::Flow << BeginSeq << EndSeq;
  out << "custom_classes" << YAML::Flow << BeginSeq << EndSeq;
  out << "et_kernel_metadata" << BeginMap;
  for (const OperatorUse& op : operators) {
    if (op.kernel_keys.empty()) continue;
    write_key(out, op.name);
    write_list(out, op.kernel_keys);
  }
  out << EndMap;
  out << "include_all_non_op_selectives" << false;
  out << "include_all_operators" << false;
  out << "kernel_metadata" << YAML::Flow << BeginMap << EndMap;
  out << "operators" << BeginMap;
  for (const OperatorUse& op : operators) {
    write_key(out, op.name);
    out << BeginMap << "debug_info";
    write_list(out, op.programs);
    out << "include_all_overloads" << false;
    out << "is_root_operator" << true;
    out << "is_used_for_training" << true;
    out << EndMap;
  }
  out << EndMap << EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace taper::ops

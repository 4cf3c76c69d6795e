#include <fmt/format.h>

#include <list>

#include "base/atomic_file.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "cli/report.h"
#include "tools/ops/build_files.h"
#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

namespace fs = std::filesystem;

struct BuildFile {
  fs::path path;
  std::string text;
  size_t operators = 0;
};

/// ExecuTorch's `gen_oplist` takes a folder too, and uses the usual name in it.
fs::path file_at(const fs::path& path, std::string_view usual_name) {
  std::error_code absent;
  return fs::is_directory(path, absent) ? path / usual_name : path;
}

/// Writes all of them before any appears under its name.
void write_all(const std::vector<BuildFile>& files) {
  const DeferredInterrupts deferred;
  std::list<AtomicFile> written;
  for (const BuildFile& file : files)
    written.emplace_back(file.path).write(file.text.data(), std::ssize(file.text));
  AtomicFile::commit_all(written);
}

Json to_json(const ops::Usage& usage) {
  Json report = {{"operators", Json::array()}, {"delegates", Json::array()}};
  for (const ops::OperatorUse& op : usage.operators) {
    report["operators"].push_back({{"name", op.name},
                                   {"dtypes", op.dtypes},
                                   {"count", op.count},
                                   {"kernel_keys", op.kernel_keys}});
  }
  for (const ops::DelegateUse& delegate : usage.delegates)
    report["delegates"].push_back({{"name", delegate.name}, {"count", delegate.count}});
  return report;
}

void print_tables(const ops::Usage& usage) {
  text::Table operators({{"operator"}, {"dtypes"}, {"count", text::Column::Number}});
  for (const ops::OperatorUse& op : usage.operators) {
    operators.add_row(
        {op.name, fmt::format("{}", fmt::join(op.dtypes, ", ")), std::to_string(op.count)});
  }
  const int64_t width = text::terminal_width();
  print_out("{}", usage.operators.empty() ? "no operators\n" : operators.render(width));

  text::Table delegates({{"delegate"}, {"count", text::Column::Number}});
  for (const ops::DelegateUse& delegate : usage.delegates)
    delegates.add_row({delegate.name, std::to_string(delegate.count)});
  if (!usage.delegates.empty()) print_out("\n{}", delegates.render(width));
}

}  // namespace

void ops_command(const OpsFlags& flags) {
  if (flags.supported) {
    print_report(supported_operators(), flags.json);
    return;
  }
  const fs::path functions_path = file_at(flags.functions_yaml, "functions.yaml");
  const fs::path oplist_path = file_at(flags.oplist, "selected_operators.yaml");
  require_distinct({{"--output_path", functions_path}, {"--oplist", oplist_path}}, flags.programs);

  const ops::Usage usage = ops::read_usage(flags.programs, flags.checksums);
  std::vector<BuildFile> files;
  ops::FunctionsYaml functions;
  if (!functions_path.empty()) {
    functions = ops::functions_yaml(usage);
    files.push_back(
        {functions_path, functions.text, usage.operators.size() - functions.left_out.size()});
  }
  if (!oplist_path.empty())
    files.push_back({oplist_path, ops::selected_operators_yaml(usage), usage.operators.size()});
  write_all(files);

  for (const std::string& name : functions.left_out) {
    print_err("warning: no entry is written for {}: {}\n", text::printable(name),
              name.starts_with("aten::") ? "PyTorch has no schema of that name"
                                         : "it is not an aten:: operator");
  }
  if (flags.json) {
    print_json(to_json(usage));
    return;
  }
  if (files.empty()) print_tables(usage);
  for (const BuildFile& file : files) {
    print_out("wrote {}: {} operator{}\n", text::printable(file.path.native()), file.operators,
              file.operators == 1 ? "" : "s");
  }
}

}  // namespace taper::cli

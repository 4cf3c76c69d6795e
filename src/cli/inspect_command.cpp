#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "cli/commands.h"
#include "cli/inspect_report.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "tools/download/download.h"
#include "tools/download/url.h"
#include "tools/inspect/debugger/debugger.h"
#include "tools/inspect/page.h"
#include "tools/inspect/tensorboard/tensorboard.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

namespace fs = std::filesystem;

std::string default_run_name(const fs::path& model) {
  return fmt::format("{}_{:%Y-%m-%d_%H-%M-%S}", model.stem().native(),
                     fmt::localtime(std::time(nullptr)));
}

inspect::Inspection read_inspection(const InspectFlags& flags) {
  Downloads downloads;
  const auto fetch_all = [&](const std::vector<std::string>& files) {
    std::vector<fs::path> paths;
    paths.reserve(files.size());
    for (const std::string& file : files) paths.push_back(downloads.fetch(file));
    return paths;
  };
  const bool is_record = !flags.etrecord.empty();
  const fs::path model = downloads.fetch(is_record ? flags.etrecord : flags.program);
  listing::Listing listed =
      is_record ? listing::list_record(model)
                : listing::list_program(model, fetch_all(flags.weights), flags.checksums);
  return inspect::inspect(std::move(listed), fetch_all(flags.dumps),
                          flags.run_name.empty() ? default_run_name(model) : flags.run_name);
}

std::string quantization_text(const std::string& method, const Quantization& note) {
  std::string line = fmt::format("{} is quantized to {}", method, note.format);
  if (note.activation_bits < 32)
    line += fmt::format(", with activations of {} bits", note.activation_bits);
  if (note.error) line += fmt::format("; its error was measured as {:.2g}", *note.error);
  return line;
}

void protect_inputs(const InspectFlags& flags, const OutputFile& page) {
  require_distinct({page}, {flags.program, flags.etrecord});
  require_distinct({page}, flags.weights);
  require_distinct({page}, flags.dumps);
  require_writable({page});
}

/// In the current folder, whatever the run is called.
std::string page_named_after(std::string run_name) {
  std::ranges::replace(run_name, '/', '_');
  return run_name + ".html";
}

std::string write_page(const inspect::Inspection& inspection, const fs::path& path) {
  write_file(path, inspect::render_page(inspection));
  return "file://" + download::escape_path(fs::weakly_canonical(fs::absolute(path)).native());
}

}  // namespace

void inspect_command(const InspectFlags& flags) {
  OutputFile page{"--html", flags.html};
  protect_inputs(flags, page);
  const inspect::Inspection inspection = read_inspection(flags);
  for (const std::string& warning : inspection.warnings)
    print_err("warning: {}\n", text::printable(warning));
  for (const inspect::InspectedGraph& each : inspection.graphs) {
    if (const std::optional<Quantization>& note = each.graph.quantization; note && !flags.json)
      print_err("note: {}\n", text::printable(quantization_text(each.graph.name, *note)));
  }
  if (page.path.empty() && flags.tensorboard.empty() && !flags.terminal && !flags.json) {
    page = {"--run_name", page_named_after(inspection.run_name)};
    protect_inputs(flags, page);
  }

  Json report = flags.json ? to_json(inspection) : Json();
  if (!flags.tensorboard.empty()) {
    const DeferredInterrupts deferred;
    const fs::path run = inspect::write_tensorboard_run(inspection, flags.tensorboard);
    report["tensorboard"] = run.native();
    if (!flags.json) {
      print_out(
          "wrote {}; see it with: {}\n", text::printable(run.native()),
          text::printable(text::shell_command({"tensorboard", "--logdir", flags.tensorboard})));
    }
  }
  if (!page.path.empty()) {
    const std::string url = write_page(inspection, page.path);
    report["page"] = url;
    if (!flags.json) print_out("{}\n", url);
  }
  if (flags.json) print_json(report);
  if (flags.terminal) inspect::run_debugger(inspection, flags.verbose);
}

}  // namespace taper::cli

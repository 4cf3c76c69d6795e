#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <map>

#include "cli/commands.h"
#include "cli/inspect_report.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "tools/download/download.h"
#include "tools/download/url.h"
#include "tools/inspect/comparison/report.h"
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

/// Fetches each URL once. Ctrl-C waits for it to end, so keep it only while reading.
class Reader {
 public:
  explicit Reader(const InspectFlags& flags) : flags_(flags) {}

  inspect::Inspection read(const InspectedFiles& files) {
    const fs::path model = fetch(files.model());
    listing::Listing listed =
        files.etrecord.empty()
            ? listing::list_program(model, fetch(files.weights), flags_.checksums)
            : listing::list_record(model);
    return inspect::inspect(std::move(listed), fetch(files.dumps),
                            flags_.run_name.empty() ? default_run_name(model) : flags_.run_name);
  }

 private:
  fs::path fetch(const std::string& file) {
    if (!paths_.contains(file)) paths_[file] = downloads_.fetch(file);
    return paths_[file];
  }

  std::vector<fs::path> fetch(const std::vector<std::string>& files) {
    std::vector<fs::path> paths;
    paths.reserve(files.size());
    for (const std::string& file : files) paths.push_back(fetch(file));
    return paths;
  }

  const InspectFlags& flags_;
  Downloads downloads_;
  std::map<std::string, fs::path> paths_;
};

std::string quantization_text(const std::string& method, const Quantization& note) {
  std::string line = fmt::format("{} is quantized to {}", method, note.format);
  if (note.activation_bits < 32)
    line += fmt::format(", with activations of {} bits", note.activation_bits);
  if (note.error) line += fmt::format("; its error was measured as {:.2g}", *note.error);
  return line;
}

void protect_inputs(const InspectFlags& flags, const OutputFile& page) {
  for (const InspectedFiles& files : {InspectedFiles(flags), flags.baseline}) {
    require_distinct({page}, {files.program, files.etrecord});
    require_distinct({page}, files.weights);
    require_distinct({page}, files.dumps);
  }
  require_writable({page});
}

/// Empty if another output takes its place. By default it is in the current folder, whatever the
/// run is called.
fs::path page_path(const InspectFlags& flags, std::string run_name) {
  if (!flags.html.empty() || !flags.tensorboard.empty() || flags.terminal || flags.json)
    return flags.html;
  std::ranges::replace(run_name, '/', '_');
  const OutputFile page{"--run_name", run_name + ".html"};
  protect_inputs(flags, page);
  return page.path;
}

/// Writes the page of an inspection or a comparison, if there is to be one, and then reports.
void finish(const InspectFlags& flags, const auto& subject, const fs::path& page, Json report) {
  if (!page.empty()) {
    write_file(page, render_page(subject));
    const std::string url =
        "file://" + download::escape_path(fs::weakly_canonical(fs::absolute(page)).native());
    report["page"] = url;
    if (!flags.json) print_out("{}\n", url);
  }
  if (flags.json) print_json(report);
}

void inspect_one(const InspectFlags& flags) {
  const inspect::Inspection inspection = Reader(flags).read(flags);
  print_warnings(inspection.warnings);
  for (const inspect::InspectedGraph& each : inspection.graphs) {
    if (const std::optional<Quantization>& note = each.graph.quantization; note && !flags.json)
      print_err("note: {}\n", text::printable(quantization_text(each.graph.name, *note)));
  }
  const fs::path page = page_path(flags, inspection.run_name);

  Json report = flags.json ? cli::to_json(inspection) : Json();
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
  finish(flags, inspection, page, std::move(report));
  if (flags.terminal) inspect::run_debugger(inspection, flags.verbose);
}

comparison::Both<inspect::Inspection> read_both(const InspectFlags& flags) {
  InspectedFiles baseline = flags.baseline.model().empty() ? InspectedFiles(flags) : flags.baseline;
  baseline.dumps = flags.baseline.dumps;
  Reader reader(flags);
  return {reader.read(baseline), reader.read(flags)};
}

void compare_two(const InspectFlags& flags) {
  const auto [before, after] = read_both(flags);
  const comparison::Comparison compared = comparison::compare(before, after);
  const fs::path page = page_path(flags, after.run_name);
  print_warnings(compared.warnings);
  if (!flags.json) {
    for (const comparison::Method& method : compared.methods) {
      const std::string subject = compared.methods.size() > 1 ? method.name + ": " : "";
      for (const std::string& note : method.notes)
        print_err("note: {}\n", text::printable(subject + note));
    }
    print_out("{}", comparison::summary_of(compared));
  }
  finish(flags, compared, page, flags.json ? comparison::to_json(compared) : Json());
}

}  // namespace

void inspect_command(const InspectFlags& flags) {
  protect_inputs(flags, {"--html", flags.html});
  if (flags.baseline.model().empty() && flags.baseline.dumps.empty()) return inspect_one(flags);
  compare_two(flags);
}

}  // namespace taper::cli

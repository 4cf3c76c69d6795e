#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/check.h"
#include "cli/calibration.h"
#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "cli/report.h"
#include "engines/event.h"
#include "formats/file_kind.h"
#include "taper/taper.h"
#include "text/files.h"

namespace taper::cli {
namespace {

/// Each of NAME=TEXT as `convert(TEXT)`, by name.
template <typename Map>
void assign_all(const std::vector<std::string>& assignments, std::string_view what, Map& map,
                const auto& convert) {
  for (const std::string& assignment : assignments) {
    const std::string name = assignment.substr(0, assignment.find('='));
    if (!map.emplace(name, convert(assignment.substr(name.size() + 1))).second)
      fail(ErrorKind::InvalidArgument, "the {} '{}' is given twice", what, name);
  }
}

ConstantValue parse_constant(const std::string& text) {
  const auto is_all = [&](auto& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (end == text.data() + text.size() && error == std::errc::result_out_of_range)
      fail(ErrorKind::InvalidArgument, "the constant {} does not fit in 64 bits", text);
    return error == std::errc() && end == text.data() + text.size();
  };
  if (text == "true" || text == "True") return true;
  if (text == "false" || text == "False") return false;
  if (int64_t whole = 0; is_all(whole)) return whole;
  if (double real = 0; is_all(real)) return real;
  return text;
}

/// One value, or a list such as "[1, 2]".
std::vector<ConstantValue> parse_constants(const std::string& text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return {parse_constant(text)};
  std::vector<ConstantValue> values;
  std::istringstream items(text.substr(1, text.size() - 2));
  for (std::string item; std::getline(items >> std::ws, item, ',');)
    values.push_back(parse_constant(item.substr(0, item.find_last_not_of(' ') + 1)));
  return values;
}

bool is_archive(const std::string& path) {
  return identify(Bytes::map_file(path)) == FileKind::Zip;
}

TokenizerFiles files_to_store(const std::string& tokenizer) {
  TokenizerFiles files = read_tokenizer_files(tokenizer);
  std::string& json = files[text::kTokenizerFile];
  simdjson::dom::parser parser;
  simdjson::dom::element whole;
  const bool is_valid = parser.parse(json).get(whole) == simdjson::SUCCESS;
  require(is_valid && whole["model"].is_object(), "{} has no valid tokenizer.json", tokenizer);
  json = simdjson::minify(whole);
  return files;
}

}  // namespace

void compile_command(const CompileFlags& flags) {
  const Clock::time_point start = Clock::now();
  const std::vector<OutputFile> outputs = {{"-o", flags.output},
                                           {"--weights-out", flags.weights_output},
                                           {"--etrecord", flags.etrecord}};
  require_distinct(outputs, flags.weights, "model");
  bool weights_are_used = flags.weights.empty();
  const auto load = [&](const std::string& path) {
    require_distinct(outputs, {path}, "model");
    if (is_archive(path)) return load_model(path, {}, flags.checksums);
    weights_are_used = true;
    return load_model(path, {flags.weights.begin(), flags.weights.end()}, flags.checksums);
  };
  CompileOptions options{.backend = flags.backend,
                         .strip = flags.strip,
                         .weights_output = flags.weights_output,
                         .etrecord_output = flags.etrecord,
                         .quantize = flags.quantize,
                         .max_error = flags.max_error,
                         .keep = flags.keep};
  assign_all(flags.specs, "spec", options.specs, std::identity());
  check_backend(options);
  const Program model = load(flags.model);
  assign_all(flags.methods, "method", options.methods, load);
  if (!weights_are_used)
    fail(ErrorKind::InvalidArgument, "a .pt2 holds its own weights, and takes no .ptd");
  assign_all(flags.constants, "constant", options.constants, parse_constants);
  assign_all(flags.limits, "bound", options.max_sizes,
             [](const std::string& text) { return std::stoll(text); });
  if (!flags.tokenizer.empty()) options.files = files_to_store(flags.tokenizer);
  add_samples(flags.calibrate, model, outputs, options);
  const DeferredInterrupts deferred;
  const CompileReport report = compile_with_progress(model, flags.output, std::move(options));
  for (const std::string& warning : report.warnings) print_err("warning: {}\n", warning);
  print_report(flags.output, report, milliseconds_in(Clock::now() - start), flags.json);
}

}  // namespace taper::cli

#include <algorithm>

#include "base/check.h"
#include "cli/check_report.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "runtime/session.h"
#include "taper/compiler.h"
#include "tools/profile/dump.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

namespace fs = std::filesystem;

struct ReproducerFiles {
  explicit ReproducerFiles(const fs::path& folder)
      : program(folder / "node.pte"),
        inputs(folder / "inputs.npz"),
        expected(folder / "expected.npz") {}

  fs::path program;
  fs::path inputs;
  fs::path expected;
};

void protect_inputs(const CheckFlags& flags) {
  std::vector<OutputFile> outputs = {{"--etdump", flags.etdump}};
  require_writable(outputs);
  if (!flags.reproducer.empty()) {
    const ReproducerFiles files(flags.reproducer);
    for (const fs::path& path : {files.program, files.inputs, files.expected})
      outputs.push_back({"--reproducer", path});
  }
  require_distinct(outputs, files_read(flags));
  require_distinct(outputs, flags.expected);
  require_distinct(outputs, {flags.source});
}

/// A file that does not match its checksums is wrong, but may still show where. `damage` says so.
Program load_even_if_damaged(ModelFlags flags, std::string& damage) try {
  return load_program(flags);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::InvalidFile) throw;
  flags.checksums = Checksums::Ignore;
  try {
    Program program = load_program(flags);
    damage = error.message();
    return program;
  } catch (const Error&) {
    throw error;
  }
}

/// All of them, unless a flag speaks of one. Of a source with several, all that both have.
std::vector<size_t> choose_methods(const CheckFlags& flags, const Program& program,
                                   const std::optional<Program>& source) {
  std::vector<size_t> chosen;
  if (flags.method.empty() && flags.inputs.empty() && flags.expected.empty() &&
      (!source || source->methods().size() > 1)) {
    for (size_t k = 0; const Method& method : program.model().methods) {
      if (!std::ranges::all_of(method.graph.nodes, &Node::is_constant) &&
          (!source || std::ranges::count(source->methods(), method.name, &MethodInfo::name) > 0))
        chosen.push_back(k);
      ++k;
    }
  }
  return chosen.empty() ? std::vector{find_method(program, flags.method)} : chosen;
}

checker::Trial first_trial(const CheckFlags& flags, const MethodInfo& method) {
  ChosenCalls chosen =
      choose_calls(flags, method, flags.source.empty() ? flags.model : flags.source);
  const bool is_random = chosen.kind == ChosenCalls::Random;
  checker::Trial trial = trial_of(std::move(chosen));
  if (flags.expected.empty()) return trial;
  if (is_random)
    fail(ErrorKind::InvalidArgument, "--expect needs the inputs too: pass them with -i");
  std::vector<std::vector<Tensor>> expected = read_expected(flags.expected, method);
  if (expected.size() != trial.calls.size())
    fail(ErrorKind::InvalidArgument,
         "there are inputs for {} calls, but --expect has outputs for {}", trial.calls.size(),
         expected.size());
  for (size_t k = 0; k < expected.size(); ++k) trial.calls[k].expected = std::move(expected[k]);
  return trial;
}

std::string oracle_of(const CheckFlags& flags, const checker::Trial& trial) {
  std::string reference =
      flags.source.empty() ? "the reference engine" : flags.source + " on the reference engine";
  if (!trial.calls[0].expected) return reference;
  return "the expected outputs" + (flags.only_given ? "" : ", then " + reference);
}

/// `damage` is that of the file, if it has any.
profile::RecordedMethod record_of(listing::Graph listed, const checker::Report& report,
                                  bool has_source, const std::string& damage) {
  std::vector<profile::Finding> findings;
  findings.reserve(report.own_errors.size() + report.faults.size());
  for (const auto& [origins, error] : report.own_errors) findings.push_back({origins, error});
  std::string text = verdict_sentences(report, has_source);
  const auto is_listed = [&](const auto& origin) {
    return listed.sites.contains({origin->instruction});
  };
  for (const checker::Fault& fault : report.faults) {
    findings.push_back({fault.stored_origins, fault.difference.error, true});
    for (const auto& origin : fault.shares_blame ? fault.stored_origins : Origins())
      findings.push_back({{origin}, fault.difference.error, true});
    if (std::ranges::none_of(fault.stored_origins, is_listed))
      text += " No node is marked for that, since no instruction of the program computes it.";
  }
  if (!damage.empty())
    text = fmt::format("The file is damaged, so do not use it: {}. {}", damage, text);
  etdump::Verdict verdict{report.is_right() && damage.empty(), std::move(text)};
  if (const checker::Outcome& given = report.outcomes.front(); given.calls > 0)
    verdict.error = given.error;
  return {std::move(listed), report.recording, std::move(findings), std::move(verdict)};
}

/// Returns the command that shows the fault again.
std::string save_reproducer(const CheckFlags& flags, const Method& whole,
                            const checker::Reproducer& reproducer, const std::string& device,
                            double tolerance) {
  Method method{"forward", {}, reproducer.graph};
  // An engine chooses its kernels by this too.
  method.interface.quantization = whole.interface.quantization;
  for (size_t k = 0; k < reproducer.inputs.size(); ++k)
    method.interface.parameters.push_back({fmt::format("input{}", k)});
  const ReproducerFiles paths(flags.reproducer);
  const DeferredInterrupts deferred;
  create_folder(flags.reproducer);
  AtomicFile inputs(paths.inputs);
  AtomicFile expected(paths.expected);
  write_npz(inputs, "input", reproducer.inputs);
  write_npz(expected, "output", {reproducer.expected});
  compile(Program(std::make_shared<Model>(Model{{std::move(method)}})), paths.program);
  inputs.commit();
  expected.commit();

  std::vector<std::string> words = {"taper",    "check",        paths.program,
                                    "--expect", paths.expected, "--device",
                                    device,     "--tolerance",  fmt::format("{}", tolerance)};
  if (!reproducer.inputs.empty()) words.insert(words.begin() + 3, {"-i", paths.inputs});
  if (flags.threads > 0) words.insert(words.end(), {"--threads", std::to_string(flags.threads)});
  if (flags.precision != ModelFlags().precision)
    words.insert(words.end(), {"--precision", flags.precision});
  return text::shell_command(words);
}

}  // namespace

bool check_command(const CheckFlags& flags) {
  protect_inputs(flags);
  std::string damage;
  const Program program = load_even_if_damaged(flags, damage);
  if (!damage.empty()) print_err("warning: {}\n", damage);
  const SessionOptions session = session_options(flags, program);
  checker::Options options{
      .source = flags.source.empty() ? std::nullopt
                                     : std::optional(load_model(flags.source, {}, flags.checksums)),
      .session = session,
      .tolerance = flags.tolerance,
      .makes_up_calls = !flags.only_given,
      .measures_nodes = !flags.etdump.empty()};
  Json json = {{"right", true}, {"device", session.device}, {"methods", Json::array()}};
  ListedMethods listed;
  std::vector<profile::RecordedMethod> recorded;
  for (const size_t index : choose_methods(flags, program, options.source)) {
    const MethodInfo& method = program.methods()[index];
    checker::Trial trial = first_trial(flags, method);
    require_oracle(session.device, options, trial);
    std::string heading =
        fmt::format("{} on {}, against {}", method.name, session.device, oracle_of(flags, trial));
    options.method = method.name;
    options.on_outcome = [&](const checker::Outcome& outcome) {
      if (flags.json) return;
      if (!heading.empty()) print_out("{}\n", text::printable(std::exchange(heading, "")));
      print_out("{}", outcome_text(outcome));
      std::fflush(stdout);
    };
    const checker::Report report = checker::check(program, std::move(trial), options);
    if (!flags.json) print_out("{}", verdict_text(report, options.source.has_value()));
    json["methods"].push_back({{"name", method.name}});
    json["methods"].back().update(to_json(report, options.source.has_value()));
    if (!flags.etdump.empty()) {
      if (listed.empty()) listed = list_methods(flags.model);
      recorded.push_back(
          record_of(listed.at(method.name), report, options.source.has_value(), damage));
    }
    // There is one folder for a reproducer, which the first wrong method gets.
    if (report.is_right() || !json["right"]) continue;

    json["right"] = false;
    const auto small = std::ranges::find_if(
        report.faults, [](const checker::Fault& fault) { return fault.reproducer.has_value(); });
    if (!flags.reproducer.empty() && small != report.faults.end()) {
      const std::string command =
          save_reproducer(flags, program.model().methods[index], small->reproducer.value(),
                          session.device, small->tolerance);
      json["reproducer"] = command;
      if (!flags.json) print_out("\nTo see it alone: {}\n", command);
    } else if (!flags.reproducer.empty()) {
      print_err("note: no single node shows this, so no reproducer was saved\n");
    }
  }
  if (!flags.etdump.empty()) write_file(flags.etdump, profile::dump(recorded));
  if (!damage.empty()) json.update({{"right", false}, {"damage", damage}});
  if (!damage.empty() && !flags.json) print_out("\nThe file is damaged, so do not use it.\n");
  if (flags.json) print_json(json);
  return json["right"];
}

}  // namespace taper::cli

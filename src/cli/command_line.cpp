#include "cli/command_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/check.h"
#include "base/escape.h"
#include "cli/bench/command_line.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/flag_kinds.h"
#include "cli/report.h"
#include "runtime/devices.h"

namespace taper::cli {
namespace {

void print_error(std::string_view message) {
  const bool color = isatty(STDERR_FILENO) != 0;
  const char* label = color ? "\x1b[1;31merror:\x1b[0m" : "error:";
  std::fputs(fmt::format("{} {}\n", label, escape_controls(message)).c_str(), stderr);
}

/// An option that may be repeated, with values in a form such as NAME=FILE.
CLI::Option* add_assignments(CLI::App& command, const std::string& flag,
                             std::vector<std::string>& values, const std::string& form,
                             const std::string& description) {
  const auto require_form = [form](const std::string& text) {
    const size_t equals = text.find('=');
    const bool has_both = equals != std::string::npos && equals > 0 && equals + 1 < text.size();
    return has_both ? "" : "expected " + form;
  };
  return command.add_option(flag, values, description)
      ->type_name(form)
      ->allow_extra_args(false)
      ->check(require_form);
}

std::string require_limit(const std::string& text) {
  int64_t limit = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + text.find('=') + 1, end, limit);
  return error == std::errc() && stop == end && limit >= 0 && limit <= INT32_MAX
             ? ""
             : fmt::format("N must be from 0 to {}", INT32_MAX);
}

/// For `transform`. By itself CLI11 reads 010 as octal, and too large a number as the largest.
template <typename T>
CLI::Validator whole_number(T least) {
  const auto normalize = [least](std::string& text) -> std::string {
    T number = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    if (error == std::errc::result_out_of_range && text[0] != '-') return text + " is too large";
    if (error != std::errc() || stop != end || number < least)
      return fmt::format("expected a whole number from {} up, and not '{}'", least, text);
    text = std::to_string(number);
    return "";
  };
  return {normalize, ""};
}

void add_weights(CLI::App& command, std::vector<std::string>& files) {
  command.add_option("--weights", files, "A .ptd with the external weights of a .pte")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void add_no_verify(CLI::App& command, Checksums& checksums) {
  command.add_flag_callback(
      "--no-verify", [&checksums] { checksums = Checksums::Ignore; },
      "Take a file that does not match its checksums");
}

void add_memory_limit(CLI::App& command) {
  command
      .add_option_function<int64_t>("--memory-limit", set_memory_limit,
                                    "For tensors, such as 2GiB (default: the machine's memory)")
      ->transform(CLI::AsSizeValue(true).description(""))
      ->check(CLI::PositiveNumber.description(""))
      ->type_name("SIZE");
}

void add_compile(CLI::App& app, CompileFlags& flags) {
  CLI::App* command =
      app.add_subcommand("compile", "Compile a torch.export archive into an ExecuTorch program");
  command->add_option("MODEL", flags.model, "A .pt2 from torch.export.save, or a .pte")->required();
  add_path(*command, "-o,--output", flags.output, "The .pte to write")->required();
  command
      ->add_option("--backend", flags.backend,
                   "What the program calls: portable (the default), xnnpack, vulkan or openvino")
      ->type_name("NAME");
  add_assignments(*command, "--spec", flags.specs, "KEY=VALUE",
                  "A setting of the backend, such as force_fp16=true");
  command->add_option("--quantize", flags.quantize, "Round the weights to integers")
      ->check(CLI::IsMember({"int8", "int4"}));
  command
      ->add_option("--calibrate", flags.calibrate,
                   "Quantize for these inputs: a .npz with one call, a folder of them, or text")
      ->check(require_text)
      ->type_name("FILE")
      ->allow_extra_args(false);
  command
      ->add_option("--max-error", flags.max_error,
                   "Quantize to the smallest mix that stays within this error, such as 0.05")
      ->check(require_text)
      ->type_name("E");
  command
      ->add_option("--keep", flags.keep, "Do not quantize these modules, such as 'layers.*.attn'")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  add_assignments(*command, "--method", flags.methods, "NAME=FILE",
                  "Add another model as a method");
  add_assignments(*command, "--constant", flags.constants, "NAME=VALUE",
                  "Add a method that gives a number, true, false or text");
  add_assignments(*command, "--max", flags.limits, "SYMBOL=N",
                  "Bound a size that varies, such as ids.1=512 or s77=512")
      ->check(require_limit);
  add_path(*command, "--tokenizer", flags.tokenizer,
           "Store a tokenizer.json, or that of a model's folder, for `taper generate`")
      ->type_name("PATH");
  add_weights(*command, flags.weights);
  add_path(*command, "--weights-out", flags.weights_output,
           "Write the weights to a .ptd of their own");
  add_path(*command, "--etrecord", flags.etrecord, "Write an ETRecord, for ExecuTorch's Inspector");
  add_no_verify(*command, flags.checksums);
  add_memory_limit(*command);
  command->add_flag("--strip", flags.strip, "Leave out source files, lines and module names");
  command->add_flag("--json", flags.json, "Report as JSON");
  command->callback([&flags] { compile_command(flags); });
}

/// What to load, and where to run it.
void add_session_flags(CLI::App& command, ModelFlags& flags) {
  command.add_option("MODEL", flags.model, "A .pte, a .bpte or a .pt2")->required();
  add_weights(command, flags.weights);
  command
      .add_option("--device", flags.device,
                  "One of `taper devices` (default: cpu, or a GPU for a Vulkan program)")
      ->type_name("NAME");
  command.add_option("--threads", flags.threads, "Default: one for each physical core")
      ->check(CLI::Range(1, 1024));
  command.add_option("--precision", flags.precision, "fp32, the default, or the faster fp16")
      ->check(CLI::IsMember({"fp32", "fp16"}));
  add_no_verify(command, flags.checksums);
  add_memory_limit(command);
  command
      .add_option("--loop-limit", flags.loop_limit,
                  fmt::format("The iterations that a call's loops may make (default: {})",
                              kDefaultLoopLimit))
      ->transform(whole_number<int64_t>(1));
}

void add_model_flags(CLI::App& command, ModelFlags& flags) {
  add_session_flags(command, flags);
  command.add_option("-m,--method", flags.method, "The method to call (default: forward)")
      ->type_name("NAME");
  command.add_option("-i,--input", flags.inputs, "A .npy for each input, or a .npz for each call")
      ->type_name("FILE");
}

void add_run(CLI::App& app, RunFlags& flags) {
  CLI::App* command = app.add_subcommand("run", "Run a model");
  add_model_flags(*command, flags);
  add_path(*command, "-o,--output", flags.output,
           "Write the outputs here, instead of summarizing them")
      ->type_name("DIR");
  command->add_option("--seed", flags.seed, "Make the model's random numbers repeatable")
      ->transform(whole_number<uint64_t>(0))
      ->type_name("N");
  command->add_option("--repeat", flags.repeat, "Go through the calls N more times, to time them")
      ->check(CLI::Range(0, INT32_MAX));
  add_seconds(*command, "--seconds", flags.seconds, "Go on repeating them for this long");
  add_seconds(*command, "--warm-up", flags.warm_up, "First repeat them for this long, untimed");
  add_path(*command, "--examples-from", flags.examples,
           "With no -i, take the example inputs of this .pt2");
  command->add_flag("--profile", flags.profile, "List the slowest nodes, operators and modules");
  add_path(*command, "--etdump", flags.etdump,
           "Write the times, for `taper inspect` or ExecuTorch's Inspector");
  add_path(*command, "--trace", flags.trace, "Write a timeline, for Perfetto");
  command->add_flag("--json", flags.json, "Report as JSON");
  command->callback([&flags] { run_command(flags); });
}

void add_sampling(CLI::App& command, TextOptions& options) {
  const auto require_not_negative = [](const std::string& text) -> std::string {
    return std::strtod(text.c_str(), nullptr) >= 0 ? "" : "expected a number from 0 up";
  };
  const auto add = [&](const std::string& flag, auto& value, const std::string& name,
                       const std::string& description) {
    return command.add_option(flag, value, description)
        ->check(require_text)
        ->check(require_not_negative)
        ->type_name(name)
        ->group("Sampling (by default, as the model recommends)");
  };
  const auto share = [](const std::string& text) -> std::string {
    return std::strtod(text.c_str(), nullptr) <= 1 ? "" : "expected a number from 0 to 1";
  };
  add("--temperature", options.temperature, "T", "0 takes the likeliest token");
  add("--top-k", options.top_k, "K", "Draw from the K likeliest tokens")
      ->transform(whole_number<int64_t>(0));
  add("--top-p", options.top_p, "P", "Draw from the fewest tokens with this probability")
      ->check(share);
  add("--min-p", options.min_p, "P", "Draw from those at least P times as likely as the best")
      ->check(share);
  add("--repeat-penalty", options.repeat_penalty, "R", "Above 1, makes earlier tokens less likely");
  add("--seed", options.seed, "N", "Make the answer repeatable")
      ->transform(whole_number<uint64_t>(0));
}

void add_generate(CLI::App& app, const std::string& name, const std::string& description,
                  GenerateFlags& flags, void (*run)(const GenerateFlags&)) {
  CLI::App* command = app.add_subcommand(name, description);
  add_session_flags(*command, flags);
  CLI::Option* prompt = command->add_option_function<std::string>(
      "PROMPT", [&flags](const std::string& text) { flags.prompt = text; }, "What to answer");
  add_path(*command, "--prompt-file", flags.prompt_file, "The same, from a file")->excludes(prompt);
  add_path(*command, "--tokenizer", flags.tokenizer,
           "A tokenizer.json or the model's folder, if MODEL holds none")
      ->type_name("PATH");
  CLI::Option* system = command->add_option("--system", flags.system, "The system message");
  command->add_flag("--raw", flags.raw, "Continue the text, without the chat template")
      ->excludes(system);
  command->add_option("--max-tokens", flags.options.max_tokens, "Default: until the answer ends")
      ->transform(whole_number<int64_t>(0))
      ->type_name("N");
  command->add_flag("--ignore-eos", flags.options.ignore_eos, "Go on where the model would end");
  command->add_option("--stop", flags.options.stop, "End the answer before this text")
      ->check(require_text)
      ->allow_extra_args(false);
  add_path(*command, "--schema", flags.schema_file, "Answer with JSON of this JSON Schema")
      ->excludes("--ignore-eos");
  add_sampling(*command, flags.options);
  command->add_flag("--json", flags.json, "Report as JSON");
  command->callback([&flags, run] { run(flags); });
}

void add_check(CLI::App& app, CheckFlags& flags, int& status) {
  CLI::App* command =
      app.add_subcommand("check", "Check a model's results, and find the first wrong node");
  add_model_flags(*command, flags);
  add_path(*command, "--against", flags.source, "The .pt2 that it was compiled from");
  command->add_option("--expect", flags.expected, "A .npy for each output, or a .npz for each call")
      ->type_name("FILE");
  command
      ->add_option("--tolerance", flags.tolerance,
                   "As a share of an output's largest magnitude (default: 1e-4 for float32)")
      ->check([](const std::string& text) {
        const double tolerance = std::strtod(text.c_str(), nullptr);
        return tolerance > 0 && tolerance < 1 ? "" : "it must be above 0 and below 1";
      });
  command->add_flag("--only-given", flags.only_given, "Try no other sizes, and no further calls");
  add_path(*command, "--reproducer", flags.reproducer,
           "Save the first wrong node and its inputs here")
      ->type_name("DIR");
  add_path(*command, "--etdump", flags.etdump, "Write each node's own error, for `taper inspect`");
  command->add_flag("--json", flags.json, "Report as JSON");
  command->callback([&flags, &status] { status = check_command(flags) ? 0 : kFailure; });
}

void add_baseline(CLI::App& command, InspectedFiles& baseline) {
  const auto add_files = [&](const std::string& flag, auto& files, const std::string& description) {
    return command.add_option(flag, files, description)
        ->check(require_text)
        ->type_name("FILE")
        ->allow_extra_args(false)
        ->excludes("--terminal_mode", "--tensorboard")
        ->group("Comparing");
  };
  CLI::Option* program =
      add_files("--baseline", baseline.program, "A .pte, a .bpte or a .pt2 to compare with");
  add_files("--baseline-etrecord", baseline.etrecord, "An ETRecord, in its place")
      ->excludes(program);
  add_files("--baseline-weights", baseline.weights, "A .ptd with its external weights")
      ->needs(program);
  add_files("--baseline-etdump", baseline.dumps,
            "An ETDump of it, or without it, of other runs of MODEL");
}

void add_inspect(CLI::App& app, InspectFlags& flags) {
  CLI::App* command = app.add_subcommand(
      "inspect",
      "Show a program's graph, memory and times, or compare two. Each file may be a URL");
  CLI::Option* model = add_path(*command, "MODEL", flags.program, "A .pte, a .bpte or a .pt2");
  CLI::Option* program =
      add_path(*command, "--program", flags.program, "The same, as a flag")->excludes(model);
  add_weights(*command, flags.weights);
  add_path(*command, "--etrecord", flags.etrecord, "An ETRecord, in place of a program")
      ->excludes(model, program, "--weights");
  command->add_option("--etdump,--et_dump", flags.dumps, "An ETDump whose runs to attach")
      ->type_name("FILE")
      ->allow_extra_args(false);
  add_path(*command, "--run_name", flags.run_name, "Default: the model and the time")
      ->type_name("NAME");
  add_path(*command, "--html", flags.html, "Where to write the page (default: RUN_NAME.html)");
  add_path(*command, "--tensorboard", flags.tensorboard, "Write a run into this log folder")
      ->type_name("DIR");
  add_no_verify(*command, flags.checksums);
  CLI::Option* terminal =
      command->add_flag("--terminal_mode", flags.terminal, "Start the debugger");
  command->add_flag("--verbose", flags.verbose, "In the debugger, add arguments and metadata");
  command->add_flag("--json", flags.json, "Report as JSON")->excludes(terminal);
  add_baseline(*command, flags.baseline);
  command->callback([&flags] {
    if (flags.model().empty()) throw CLI::RequiredError("MODEL, --program or --etrecord");
    if (flags.baseline.model().empty() && !flags.baseline.dumps.empty() && flags.dumps.empty())
      throw CLI::RequiresError("--baseline-etdump", "--baseline, or --etdump to compare two runs");
    inspect_command(flags);
  });
}

void add_ops(CLI::App& app, OpsFlags& flags) {
  CLI::App* command =
      app.add_subcommand("ops", "List the operators of programs, for a selective build");
  CLI::Option* programs =
      command->add_option("PROGRAM", flags.programs, "A .pte or a .bpte")->type_name("FILE");
  CLI::Option* named = command
                           ->add_option("--model_file_path", flags.programs,
                                        "The same, as ExecuTorch's tools name it")
                           ->type_name("FILE")
                           ->excludes(programs);
  CLI::Option* functions = add_path(*command, "--output_path", flags.functions_yaml,
                                    "Write a functions.yaml, with the schema of each operator");
  CLI::Option* oplist =
      add_path(*command, "--oplist", flags.oplist, "Write a selected_operators.yaml, with dtypes");
  add_no_verify(*command, flags.checksums);
  command->add_flag("--supported", flags.supported, "List those that taper takes instead")
      ->excludes(programs, named, functions, oplist);
  command->add_flag("--json", flags.json, "Report as JSON");
  command->callback([&flags] {
    if (flags.programs.empty() && !flags.supported)
      throw CLI::RequiredError("PROGRAM, --model_file_path or --supported");
    ops_command(flags);
  });
}

/// As CLI11 takes them. It would give `--flag=` the next argument, so that becomes `--flag ""`.
std::vector<std::string> reversed_arguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int k = argc - 1; k > 0; --k) {
    std::string_view word = argv[k];
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      arguments.emplace_back();
      word.remove_suffix(1);
    }
    arguments.emplace_back(word);
  }
  return arguments;
}

}  // namespace

int run_command_line(int argc, char** argv) {
  // A file size limit then fails the write, which removes the partial file.
  std::signal(SIGXFSZ, SIG_IGN);
  CLI::App app("Compiles PyTorch models into ExecuTorch programs, and runs them.", "taper");
  CompileFlags compile_flags;
  RunFlags run_flags;
  GenerateFlags generate_flags;
  CheckFlags check_flags;
  InspectFlags inspect_flags;
  OpsFlags ops_flags;
  BenchFlags bench_flags;
  bench_flags.own_name = argc > 0 ? argv[0] : "taper";
  int status = 0;
  bool json = false;
  try {
    app.set_version_flag("--version", fmt::format("taper {}", version()));
    app.require_subcommand(0, 1);
    add_compile(app, compile_flags);
    add_run(app, run_flags);
    add_generate(app, "generate", "Have a language model answer a prompt", generate_flags,
                 generate_command);
    add_generate(app, "chat", "Talk with a language model", generate_flags, chat_command);
    add_check(app, check_flags, status);
    add_inspect(app, inspect_flags);
    add_ops(app, ops_flags);
    add_bench(app, bench_flags, status);
    app.add_subcommand("devices", "List the devices that can run a model")
        ->callback([&json] { print_report(devices(), refused_devices(), json); })
        ->add_flag("--json", json, "Report as JSON");
    if (argc > 1 && argv[1] == std::string_view("--complete")) {
      for (const std::string& word : complete(app, {argv + 2, argv + argc}))
        fmt::print("{}\n", word);
      return 0;
    }
    app.parse(reversed_arguments(argc, argv));
    if (app.get_subcommands().empty()) {
      std::fputs(app.help().c_str(), stderr);
      return kUsageError;
    }
    if (std::fflush(stdout) != 0) fail_with_errno("write", "standard output");
    return status;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string command;
    const CLI::App* innermost = &app;
    while (!innermost->get_subcommands().empty()) {
      innermost = innermost->get_subcommands()[0];
      command += innermost->get_name() + " ";
    }
    const CLI::Option* inputs = innermost->get_option_no_throw("-i");
    const bool took_model = error.what() == std::string_view("MODEL is required") &&
                            inputs != nullptr && inputs->count() > 1;
    print_error(fmt::format("{}\n  help: {}see `taper {}--help`", error.what(),
                            took_model ? "-i takes several files, so put MODEL first; " : "",
                            command));
    return kUsageError;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kFailure;
}

}  // namespace taper::cli

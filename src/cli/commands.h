// The commands, apart from the parsing of their flags. Results go to stdout, and notes to stderr.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "taper/text.h"

namespace taper::cli {

struct CompileFlags {
  std::string model;
  std::string output;
  std::string backend = "portable";
  std::vector<std::string> specs;      ///< KEY=VALUE
  std::vector<std::string> methods;    ///< NAME=FILE
  std::vector<std::string> constants;  ///< NAME=VALUE
  std::vector<std::string> limits;     ///< SYMBOL=N
  std::vector<std::string> weights;
  std::string weights_output;
  std::string etrecord;
  std::string tokenizer;
  std::string quantize;
  std::vector<std::string> calibrate;
  std::optional<double> max_error;
  std::vector<std::string> keep;
  Checksums checksums = Checksums::Verify;
  bool strip = false;
  bool json = false;
};

/// What to run, on what inputs, and where.
struct ModelFlags {
  std::string model;
  std::string method;
  std::vector<std::string> weights;
  std::vector<std::string> inputs;
  std::string device;
  std::string precision = "fp32";
  int threads = 0;
  int64_t loop_limit = kDefaultLoopLimit;
  Checksums checksums = Checksums::Verify;
};

struct RunFlags : ModelFlags {
  std::string output;
  std::string examples;
  std::optional<uint64_t> seed;
  int64_t repeat = 0;
  std::optional<double> warm_up;
  std::optional<double> seconds;
  bool profile = false;
  std::string etdump;
  std::string trace;
  bool json = false;
};

/// Of `generate` and `chat`.
struct GenerateFlags : ModelFlags {
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::string tokenizer;
  std::optional<std::string> system;
  std::string schema_file;
  TextOptions options;
  bool raw = false;
  bool json = false;
};

struct CheckFlags : ModelFlags {
  std::string source;
  std::vector<std::string> expected;
  std::optional<double> tolerance;
  bool only_given = false;
  std::string reproducer;
  std::string etdump;
  bool json = false;
};

/// A program or a record, with its runs. Each file may be a URL.
struct InspectedFiles {
  // At most one of these two is set.
  std::string program;
  std::string etrecord;
  std::vector<std::string> weights;
  std::vector<std::string> dumps;

  const std::string& model() const { return etrecord.empty() ? program : etrecord; }
};

struct InspectFlags : InspectedFiles {
  /// What to compare with. If it has dumps and no model, they are other runs of the same model.
  InspectedFiles baseline;
  std::string run_name;
  std::string html;
  std::string tensorboard;
  Checksums checksums = Checksums::Verify;
  bool terminal = false;
  bool verbose = false;
  bool json = false;
};

struct OpsFlags {
  std::vector<std::string> programs;
  std::string functions_yaml;
  std::string oplist;
  Checksums checksums = Checksums::Verify;
  bool supported = false;
  bool json = false;
};

void compile_command(const CompileFlags& flags);
void run_command(const RunFlags& flags);
void generate_command(const GenerateFlags& flags);
void chat_command(const GenerateFlags& flags);
/// Returns whether the program is right.
bool check_command(const CheckFlags& flags);
void inspect_command(const InspectFlags& flags);
void ops_command(const OpsFlags& flags);

}  // namespace taper::cli

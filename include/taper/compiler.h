#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "taper/runtime.h"

namespace taper {

/// Loads a `torch.export` archive (`.pt2`) or an ExecuTorch program (`.pte`, `.bpte`), told apart
/// by content. The result can be run or compiled.
TAPER_API Program load_model(const std::filesystem::path& path);
/// The same, for a program that keeps weights in `.ptd` files.
TAPER_API Program load_model(const std::filesystem::path& path,
                             const std::vector<std::filesystem::path>& weights);
TAPER_API Program load_model(const std::filesystem::path& path,
                             const std::vector<std::filesystem::path>& weights,
                             Checksums checksums);
/// The same, as `Program::load_from_memory`.
TAPER_API Program load_model_from_memory(const MemoryFile& file,
                                         const std::vector<MemoryFile>& weights = {},
                                         Checksums checksums = Checksums::Verify);

/// The example inputs that a `.pt2` was exported with, if the file keeps any.
TAPER_API std::optional<std::vector<Tensor>> load_example_inputs(const std::filesystem::path& path);

struct TestCase {
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected_outputs;
};

/// The test cases that a `.bpte` has for a method. Other files have none.
TAPER_API std::vector<TestCase> load_test_cases(const std::filesystem::path& path,
                                                const std::string& method);

/// An operator that can be read. Its in-place, `out` and `_copy` spellings can be too.
struct OperatorSupport {
  std::string name;  ///< With any overload, such as "aten::add.Tensor".
  /// "portable" if ExecuTorch has its kernels, and "xnnpack", "vulkan" or "openvino" if that
  /// delegate takes all of it.
  std::vector<std::string> backends;
  /// The devices that have kernels for it, at least in float32. Others leave it to a slower one.
  std::vector<std::string> devices;
  /// False if no trial call could be made up, so that nothing has been struck from those two lists.
  bool was_tried = false;
};

/// Sorted by name.
TAPER_API std::vector<OperatorSupport> supported_operators();

/// A Python value that a constant method gives.
using ConstantValue = std::variant<bool, int64_t, double, std::string>;

/// The inputs of one call, such as the model will get in use.
struct Sample {
  std::vector<Tensor> inputs;
  std::string name = "a sample";  ///< For messages.
};

struct CompileOptions {
  /// "portable", or "xnnpack", "vulkan" or "openvino" for a delegate with portable kernels around
  /// it.
  std::string backend = "portable";
  /// Further methods of the program, by name. Each model must have a single method.
  std::map<std::string, Program> methods = {};
  /// Leaves out source files, lines and module names.
  bool strip = false;
  /// Upper bounds for dynamic sizes. A key is an input and one of its dimensions ("ids.1"), the
  /// name of a `Dim` if the model's file has it, an integer input, or PyTorch's symbol ("s77",
  /// "u0").
  std::map<std::string, int64_t> max_sizes = {};
  /// Methods without inputs that give these values, such as "get_max_seq_len".
  std::map<std::string, std::vector<ConstantValue>> constants = {};
  /// If not empty, the weights go into this `.ptd` rather than into the program.
  std::filesystem::path weights_output = {};
  /// The backend's settings, such as "force_fp16": "true". An unknown key or value is an error.
  std::map<std::string, std::string> specs = {};
  /// If not empty, an ETRecord goes here, with which ExecuTorch's `Inspector` finds source lines.
  std::filesystem::path etrecord_output = {};
  /// "int8" or "int4" rounds the weights of layers to that, or to more bits where they need it.
  /// Without `max_error`, a result with an error above 0.5 is refused.
  std::string quantize = {};
  /// Calls of "forward", or else of the first method, against which the weights are rounded. Some
  /// are held back to measure the error.
  std::vector<Sample> calibration = {};
  /// Asks for the smallest mix of formats whose `QuantizationReport::output_error` is at most this.
  /// `quantize` is then the narrowest of them, by default "int4".
  std::optional<double> max_error = {};
  /// Modules whose weights stay as they are, with all inside them. `*` stands for any text.
  std::vector<std::string> keep = {};
  /// Is told now and then what quantizing is doing, and what share of that is done.
  std::function<void(std::string_view activity, double share)> progress = {};
  /// Contents by name, such as a tokenizer's, for `Program::file`. ExecuTorch ignores them. They
  /// join those that the models have, and replace any of the same name.
  std::map<std::string, std::string> files = {};
};

/// Calls of one operator that a backend's delegate does not take, for one reason.
struct LeftOutside {
  std::string op;
  std::string reason;
  std::string location;  ///< Of the first.
  int64_t count = 0;
};

/// What rounding one weight costs.
struct LayerCost {
  std::string name;  ///< Its module's, if that is known.
  int64_t bits = 0;
  /// An estimate of the relative change in the layer's own output.
  double layer_error = 0;
  /// With samples or `max_error`: an estimate of the model's error if only this weight changed.
  std::optional<double> output_error = {};
};

/// What `CompileOptions::quantize` did.
struct QuantizationReport {
  int64_t weights = 0;
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;  ///< With their scales.
  /// On the samples that were held back, or else on any example inputs: the norm of an output's
  /// change over its own norm, for the output where that is largest.
  std::optional<double> output_error = {};
  /// On the same calls: the share of the first output's rows whose largest element stays in its
  /// place, or of its integers that stay equal.
  std::optional<double> agreement = {};
  /// How many samples those two were measured on.
  int64_t samples = 0;
  /// Whether the weights were rounded against the samples.
  bool is_calibrated = false;
  /// How many weights have 4, 8 and 16 bits.
  std::map<int64_t, int64_t> weights_by_bits = {};
  /// To how many bits taper's CPU engine may round the inputs of layers: 8, 16 or 32.
  int64_t activation_bits = 32;
  /// A few, with the worst first.
  std::vector<LayerCost> costliest = {};
};

struct CompileReport {
  int64_t file_bytes = 0;
  int64_t weight_bytes = 0;
  /// Scratch memory that ExecuTorch needs for the largest method.
  int64_t arena_bytes = 0;
  int64_t instructions = 0;
  /// What the user should know about the program, a sentence each.
  std::vector<std::string> warnings = {};
  int64_t delegates = 0;
  /// The operator calls inside all delegates.
  int64_t delegated_calls = 0;
  std::vector<LeftOutside> left_outside = {};
  std::optional<QuantizationReport> quantization = {};
  /// The operators that the delegate may turn a NaN into a number in.
  std::set<std::string> may_lose_nan = {};
};

/// Throws if `compile` would refuse the backend or its specs, so that no model need be loaded
/// first.
TAPER_API void check_backend(const CompileOptions& options);

/// Writes `model` as an ExecuTorch program. On failure, whatever was at `output` is untouched.
TAPER_API CompileReport compile(const Program& model, const std::filesystem::path& output,
                                const CompileOptions& options = {});

}  // namespace taper

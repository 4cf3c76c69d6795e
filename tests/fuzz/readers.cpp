#include "fuzz/readers.h"

#include <unistd.h>

#include <array>
#include <chrono>
#include <cstring>
#include <fstream>
#include <random>

#include "base/cancellation.h"
#include "base/elements.h"
#include "base/encodings.h"
#include "base/memory_limit.h"
#include "formats/bpte.h"
#include "formats/checksums.h"
#include "formats/file_kind.h"
#include "formats/npy.h"
#include "formats/zip/archive.h"
#include "import/pt2/pickle.h"
#include "import/pt2/pt2.h"
#include "import/pte/import.h"
#include "listing/export/archive.h"
#include "listing/export/record.h"
#include "listing/pte/program.h"
#include "taper/compiler.h"
#include "tools/bench/configs/dump.h"
#include "tools/bench/configs/export.h"
#include "tools/bench/results/compare.h"
#include "tools/bench/suite/suite_file.h"
#include "tools/inspect/inspection.h"

namespace taper::fuzz {
namespace {

constexpr int64_t kMemoryLimit = int64_t{16} << 20;
constexpr int64_t kLoopLimit = 64;
/// Work that polls is cancelled then. The fuzzer reports work that goes on far longer.
constexpr std::chrono::seconds kPatience{1};

/// A refusal by one step must not keep the input from the next.
void attempt(const auto& step) {
  try {
    step();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// On the heap, where AddressSanitizer knows where they end.
Bytes copy_of(std::string_view text) {
  const auto copy = std::make_shared<std::vector<std::byte>>(text.size());
  std::ranges::copy(std::as_bytes(std::span(text)), copy->begin());
  return {*copy, copy};
}

Bytes entry(const Bytes& archive, const std::string& name) {
  return copy_of(ZipReader(archive).map(name).text());
}

std::filesystem::path saved(const Bytes& content) {
  std::filesystem::path path = scratch_file("input");
  std::ofstream(path, std::ios::binary) << content.text();
  return path;
}

/// Tame ones are good indices. Wild ones have the values and sizes that break careless kernels.
std::vector<Tensor> make_inputs(const MethodInfo& method, bool wild, std::mt19937& random) {
  constexpr std::array kWild = {0.0,
                                1.0,
                                -1.0,
                                2.0,
                                7.0,
                                -9.0,
                                255.0,
                                0x1p31,
                                -0x1p40,
                                0x1p62,
                                std::numeric_limits<double>::quiet_NaN()};
  std::vector<Tensor> inputs;
  for (const TensorInfo& input : method.inputs) {
    Dims shape = input.shape;
    for (int64_t& size : shape) size = size == INT64_MAX ? 5 : size;
    if (wild && !shape.empty() && random() % 4 == 0) shape[random() % shape.size()] /= 2;
    if (is_complex(input.dtype)) shape.push_back(2);
    std::vector<double> values = limited_vector<double>(product(shape));
    for (double& value : values) value = kWild[random() % (wild ? kWild.size() : 2)];
    inputs.push_back(input.baked_value.value_or(
        view_encoded(narrow(values, encoding_of(input.dtype), shape), input.dtype)));
  }
  return inputs;
}

void run_and_compile(Model model, uint32_t seed) {
  const Program program(std::make_shared<Model>(std::move(model)));
  std::mt19937 random(seed);
  for (const char* device : {"cpu", "reference"}) {
    attempt([&] {
      Session session(program, {.method = program.methods()[0].name,
                                .device = device,
                                .threads = 1,
                                .loop_limit = kLoopLimit});
      for (const MethodInfo& method : program.methods()) {
        for (const bool wild : {false, true}) {
          attempt([&] {
            const std::vector<Tensor> inputs = make_inputs(method, wild, random);
            session.call(method.name, std::vector<TensorView>(inputs.begin(), inputs.end()));
          });
        }
      }
    });
  }
  constexpr std::array kBackends = {"portable", "xnnpack", "vulkan"};
  compile(program, scratch_file("output"), {.backend = kBackends[random() % kBackends.size()]});
}

uint32_t seed_of(const Bytes& input) { return std::hash<std::string_view>()(input.text()); }

listing::Listing list(const Bytes& file, const ptd::Weights& weights = {}) {
  return listing::list_pte(file, "program", weights, Checksums::Ignore);
}

void use_program(const Bytes& file, const ptd::Weights& weights, uint32_t seed) {
  attempt([&] { verify_checksums(file); });
  attempt([&] { inspect::inspect(list(file, weights), {}, "run"); });
  const pte::Program program = pte::read(stored_program(file));
  for (const pte::Plan& plan : program.plans) {
    // OpenVINO reads those payloads itself.
    if (std::ranges::count(plan.delegates, "OpenvinoBackend", &pte::Delegate::backend) > 0) return;
  }
  run_and_compile(import_pte(program, weights), seed);
}

void read_program(const Bytes& input) { use_program(input, {}, seed_of(input)); }

void read_weights(const Bytes& input) {
  use_program(entry(input, "program"), ptd::read(entry(input, "weights")), seed_of(input));
}

void read_archive(const Bytes& input) {
  attempt([&] { ZipReader(input).verify(); });
  attempt([&] { inspect::inspect(listing::list_pt2(input, "archive"), {}, "run"); });
  attempt([&] { pt2::read_example_inputs(input); });
  run_and_compile(pt2::read_model(input), seed_of(input));
}

/// What `torch.save` and `numpy.save` write.
void read_tensors(const Bytes& input) {
  if (identify(input) != FileKind::Zip) return static_cast<void>(read_npy(input));
  attempt([&] {
    for (const auto& [name, stored] : pt2::read_saved_tensors(input))
      Tensor::copy_of(stored.tensor);
  });
  attempt([&] {
    for (const Tensor& leaf : pt2::read_saved_leaves(input).value_or(std::vector<Tensor>()))
      Tensor::copy_of(leaf);
  });
  const ZipReader zip(input);
  for (const std::string& name : zip.names()) read_npy(zip.read(name));
}

/// An ETDump, with the program or the ETRecord that it is attached to.
void read_run(const Bytes& input) {
  const Bytes model = entry(input, "program");
  const std::array dumps = {saved(entry(input, "dump"))};
  inspect::inspect(
      identify(model) == FileKind::Zip ? listing::list_etrecord(model, "record") : list(model),
      dumps, "run");
}

/// A suite, a file of results, or a config.
void read_benchmarks(const Bytes& input) {
  const std::filesystem::path path = saved(input);
  const auto dump = [] { return bench::CommandDump("taper", "", std::nullopt); };
  if (!input.text().starts_with('{'))
    return dump().add_execution_config(bench::execution_config(bench::read_suite(path)));
  const bench::Json json = bench::read_json_object(path);
  attempt([&] { dump().add_execution_config(json); });
  attempt([&] { dump().add_compilation_config(json); });
  const bench::Results results = bench::parse_results(json);
  bench::compare(results, results, bench::Metric::Latency, 0.05);
}

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directory(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("taper-fuzz-" + std::to_string(getpid()));
};

}  // namespace

const std::map<std::string, Reader>& readers() {
  // A kind of payload has a name of its own so that it has seeds and time of its own.
  static const std::map<std::string, Reader> all = {
      {"program", read_program}, {"xnnpack", read_program},  {"vulkan", read_program},
      {"weights", read_weights}, {"archive", read_archive},  {"tensors", read_tensors},
      {"run", read_run},         {"bench", read_benchmarks},
  };
  return all;
}

void feed(Reader reader, std::string_view input) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  const CancellationScope scope([=] { return std::chrono::steady_clock::now() > deadline; });
  set_memory_limit(kMemoryLimit);
  attempt([&] { reader(copy_of(input)); });
  set_memory_limit(0);
}

std::filesystem::path scratch_file(const std::string& name) {
  static const ScratchFolder folder;
  return folder.path / name;
}

}  // namespace taper::fuzz

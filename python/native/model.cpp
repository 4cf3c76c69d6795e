// Loading a model, and running it.
#include "bindings.h"
#include "cli/model_flags.h"
#include "cli/profile_report.h"
#include "runtime/session.h"
#include "session_pool.h"
#include "taper/compiler.h"
#include "taper/text.h"
#include "tools/profile/dump.h"

namespace taper::python {
namespace {

using cli::Json;
using namespace nb::literals;

Json describe(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    list.push_back({{"name", tensor.name},
                    {"dtype", to_string(tensor.dtype)},
                    {"shape", tensor.shape},
                    {"is_baked", tensor.baked_value.has_value()}});
  }
  return list;
}

/// For each input, whether each of its dimensions is fixed.
Json fixed_axes(const Method& method) {
  Json inputs = Json::array();
  for (int64_t k = 0; k < std::ssize(method.interface.parameters); ++k) {
    Json& axes = inputs.emplace_back(Json::array());
    const TensorType type = method.input_type(k);
    for (const Size& size : type.shape) axes.push_back(size.is_fixed());
  }
  return inputs;
}

nb::object describe_methods(const Loaded& loaded) {
  Json methods = Json::array();
  for (size_t k = 0; const MethodInfo& method : loaded.program.methods()) {
    const Method& source = loaded.program.model().methods[k++];
    const Interface& interface = source.interface;
    Json literals = Json::array();
    for (const auto& [index, literal] : interface.literal_outputs)
      literals.push_back({index, std::holds_alternative<std::string>(literal)});
    methods.push_back({{"name", method.name},
                       {"inputs", describe(method.inputs)},
                       {"fixed_axes", fixed_axes(source)},
                       {"outputs", describe(method.outputs)},
                       {"input_tree", interface.input_tree},
                       {"output_tree", interface.output_tree},
                       {"none_inputs", interface.none_inputs},
                       {"none_outputs", interface.none_outputs},
                       {"text_inputs", interface.text_inputs},
                       {"mutated", interface.mutated_parameters},
                       {"literals", literals}});
  }
  return to_python(methods);
}

using ByteArray = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

MemoryFile in_memory(const ByteArray& array) {
  return {std::as_bytes(std::span(array.data(), array.size())), std::make_shared<ByteArray>(array)};
}

Program read_program(const std::filesystem::path& path,
                     const std::vector<std::filesystem::path>& weights, Checksums checksums) {
  return load_model(path, weights, checksums);
}

Program read_program(const ByteArray& contents, const std::vector<ByteArray>& weights,
                     Checksums checksums) {
  std::vector<MemoryFile> weight_files(weights.size());
  std::ranges::transform(weights, weight_files.begin(), in_memory);
  return load_model_from_memory(in_memory(contents), weight_files, checksums);
}

/// A `File` is a path, or the bytes of one.
template <typename File>
void load(Loaded* self, const File& file, const std::vector<File>& weights,
          const std::string& device, int threads, const std::string& precision, bool verify,
          std::optional<int64_t> loop_limit, const std::map<std::string, nb::handle>& kernels) {
  cli::ModelFlags flags;
  flags.device = device;
  flags.precision = precision;
  flags.threads = threads;
  flags.loop_limit = loop_limit.value_or(kDefaultLoopLimit);
  const Checksums checksums = verify ? Checksums::Verify : Checksums::Ignore;
  Operators operators;
  for (const auto& [name, kernel] : kernels) operators[name] = wrap_kernel(kernel);
  without_gil([&] {
    const Program program = read_program(file, weights, checksums);
    SessionOptions options = cli::session_options(flags, program);
    options.operators = operators;
    // A session needs a method to start with, though the caller may name another in each call.
    const std::vector<MethodInfo>& methods = program.methods();
    if (!methods.empty() && std::ranges::count(methods, "forward", &MethodInfo::name) == 0)
      options.method = methods.front().name;
    new (self) Loaded{program, std::move(options), checksums};
  });
}

std::optional<nb::bytes> stored_file(const Loaded& loaded, const std::string& name) {
  const auto contents = loaded.program.file(name);
  if (!contents) return std::nullopt;
  return nb::bytes(contents->data(), contents->size());
}

/// The files of the weights, and last that of the program.
nb::list contents_of(const Loaded& loaded) {
  const std::vector<Bytes>& files = loaded.program.model().files;
  return while_unchanged(files, [&] {
    nb::list copies;
    for (const Bytes& file : files) copies.append(nb::bytes(file.data(), file.size()));
    return copies;
  });
}

std::vector<TensorView> views_of(const std::vector<Array>& arrays) {
  std::vector<TensorView> views(arrays.size());
  std::ranges::transform(arrays, views.begin(), view_of);
  return views;
}

/// Sessions, as Python uses them. It waits for one without the GIL, which the thread whose turn it
/// is may need, to look at signals or to run a custom operator.
class Runner {
 public:
  explicit Runner(const Loaded& loaded)
      : program_(loaded.program), sessions_(loaded.program, loaded.options) {}

  /// An output that goes to one of `buffers` comes back as its shape.
  nb::list run(size_t method, const std::vector<Array>& arrays,
               const std::vector<std::optional<Array>>& buffers) {
    const std::vector<TensorView> inputs = views_of(arrays);
    std::vector<Tensor> outputs(buffers.size());
    for (size_t k = 0; k < buffers.size(); ++k) {
      if (const std::optional<Array>& buffer = buffers[k]) outputs[k] = {view_of(*buffer), nullptr};
    }
    const SessionPool::Lease lease(sessions_);
    without_gil([&] { lease.session().call(program_.methods().at(method).name, inputs, outputs); });
    nb::list results;
    for (size_t k = 0; k < outputs.size(); ++k) {
      const bool is_buffer = k < buffers.size() && buffers[k].has_value();
      results.append(is_buffer ? nb::cast(outputs[k].shape()) : to_array(outputs[k]));
    }
    return results;
  }

  /// The table, its rows and an ETDump. Each repetition starts from the state as it is, which then
  /// stays. `path` has the program's file.
  nb::tuple profile(size_t method, const std::vector<Array>& arrays, int64_t repetitions,
                    const std::filesystem::path& path) {
    const std::vector<TensorView> inputs = views_of(arrays);
    profile::Recording recording{.load_start = Clock::now()};
    const SessionPool::Lease lease(sessions_);
    without_gil([&] {
      std::vector<Tensor> outputs;
      lease.session().impl().rehearse(method, inputs, outputs);  // It warms up.
      for (int64_t k = 0; k < repetitions; ++k)
        recording.passes.push_back({lease.session().impl().rehearse(method, inputs, outputs)});
    });
    const profile::Profile summary = profile::summarize(recording);
    const std::string dump =
        profile::dump({{cli::list_method(path, program_.methods()[method].name), recording}});
    return nb::make_tuple(cli::profile_text(summary), to_python(cli::to_json(summary)),
                          nb::bytes(dump.data(), dump.size()));
  }

  void reset() {
    on_first([](Session& session) { session.reset(); });
  }

  nb::dict snapshot() {
    Session::State state;
    on_first([&](const Session& session) { state = session.snapshot(); });
    nb::dict arrays;
    for (const auto& [name, tensor] : state) arrays[name.c_str()] = to_array(tensor);
    return arrays;
  }

  void restore(const std::map<std::string, Array>& arrays) {
    Session::State state;
    for (const auto& [name, array] : arrays) state[name] = {view_of(array), nullptr};
    on_first([&](Session& session) { session.restore(state); });
  }

  void seed(uint64_t seed) {
    on_first([&](Session& session) { session.seed(seed); });
  }

  /// It has a state of its own, so that calls of the model cannot spoil its cache.
  TextGenerator text_generator(const Tokenizer& tokenizer) {
    std::optional<TextGenerator> made;
    on_first([&](const Session& session) {
      made.emplace(Generator(program_, session.spawn()), tokenizer);
    });
    return std::move(made).value();
  }

  void cancel() { sessions_.cancel(); }
  const std::string& device() { return sessions_.first().device(); }
  int threads() { return sessions_.first().threads(); }

 private:
  void on_first(const std::function<void(Session&)>& work) {
    Session& session = sessions_.first();
    without_gil([&] { work(session); });
  }

  Program program_;
  SessionPool sessions_;
};

}  // namespace

void define_model(nb::module_& module) {
  nb::class_<Loaded> loaded(module, "Loaded");
  const auto define_loader = [&](auto loader) {
    loaded.def("__init__", loader, "file"_a, "weights"_a, "device"_a, "threads"_a, "precision"_a,
               "verify"_a, "loop_limit"_a.none(), "kernels"_a);
  };
  define_loader(load<std::filesystem::path>);
  define_loader(load<ByteArray>);
  loaded.def("methods", describe_methods)
      .def("contents", contents_of)
      .def("file", stored_file)
      .def("find_method", [](const Loaded& self, const std::string& name) {
        return find_method(self.program, name);
      });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Loaded&>())
      .def("seed", &Runner::seed)
      .def("run", &Runner::run)
      .def("profile", &Runner::profile)
      .def("reset", &Runner::reset)
      .def("snapshot", &Runner::snapshot)
      .def("restore", &Runner::restore)
      .def("text_generator", &Runner::text_generator)
      .def("cancel", &Runner::cancel)
      .def("device", &Runner::device)
      .def("threads", &Runner::threads);
}

}  // namespace taper::python

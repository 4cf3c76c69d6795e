// Loading a model, and running it.
#include "bindings.h"
#include "cli/model_flags.h"
#include "cli/profile_report.h"
#include "runtime/shared_instance.h"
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

nb::object describe_methods(const Loaded& loaded) {
  Json methods = Json::array();
  for (size_t k = 0; const MethodInfo& method : loaded.program.methods()) {
    const Interface& interface = loaded.program.model().methods[k++].interface;
    Json literals = Json::array();
    for (const auto& [index, literal] : interface.literal_outputs)
      literals.push_back({index, std::holds_alternative<std::string>(literal)});
    methods.push_back({{"name", method.name},
                       {"inputs", describe(method.inputs)},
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

void load(Loaded* self, const std::filesystem::path& path,
          const std::vector<std::filesystem::path>& weights, const std::string& device, int threads,
          const std::string& precision, bool verify, std::optional<int64_t> loop_limit) {
  const cli::ModelFlags flags{.model = path,
                              .method = {},
                              .weights = {weights.begin(), weights.end()},
                              .inputs = {},
                              .device = device,
                              .precision = precision,
                              .threads = threads,
                              .loop_limit = loop_limit.value_or(kDefaultLoopLimit),
                              .checksums = verify ? Checksums::Verify : Checksums::Ignore};
  without_gil([&] { new (self) Loaded{flags, cli::load_program(flags)}; });
}

/// As `taper::Session`, with a profile's events.
class Runner {
 public:
  explicit Runner(Loaded loaded) : loaded_(std::move(loaded)) {
    const Program& program = loaded_.program;
    without_gil([&] { shared_.emplace(program, cli::session_options(loaded_.flags, program)); });
    for (size_t k = 0; k < program.methods().size(); ++k) {
      if (program.methods()[k].name == "forward")
        in_turn([&](Instance& instance) { instance.prepare(k); });
    }
  }

  nb::list run(size_t method, const std::vector<Array>& arrays) {
    const std::vector<TensorView> inputs = views_of(arrays);
    std::vector<Tensor> outputs;
    in_turn([&](Instance& instance) { instance.run(method, inputs, outputs); });
    nb::list results;
    for (const Tensor& output : outputs) results.append(to_array(output));
    return results;
  }

  /// The table, its rows and an ETDump. Each pass starts from the state as it is, which then stays.
  nb::tuple profile(size_t method, const std::vector<Array>& arrays, int64_t passes) {
    const std::vector<TensorView> inputs = views_of(arrays);
    profile::Recording recording{.load_start = Clock::now()};
    in_turn([&](Instance& instance) {
      const Session::State state = instance.snapshot();
      std::vector<Tensor> outputs;
      for (int64_t pass = 0; pass <= passes; ++pass) {
        profile::TimedCall call{Clock::now(), {}, {}};
        instance.run(method, inputs, outputs, &call.events);
        call.duration = Clock::now() - call.start;
        instance.restore(state);
        if (pass > 0) recording.passes.push_back({std::move(call)});  // The first warms up.
      }
    });
    const profile::Profile summary = profile::summarize(recording);
    const std::string dump = profile::dump(
        recording, cli::list_method(loaded_.flags, loaded_.program.methods()[method].name));
    return nb::make_tuple(cli::profile_text(summary), to_python(cli::to_json(summary)),
                          nb::bytes(dump.data(), dump.size()));
  }

  void reset() {
    in_turn([&](Instance& instance) { instance.reset(); });
  }

  nb::dict snapshot() {
    Session::State state;
    in_turn([&](Instance& instance) { state = instance.snapshot(); });
    nb::dict arrays;
    for (const auto& [name, tensor] : state) arrays[name.c_str()] = to_array(tensor);
    return arrays;
  }

  void restore(const std::map<std::string, Array>& arrays) {
    Session::State state;
    for (const auto& [name, array] : arrays) state[name] = {view_of(array), nullptr};
    in_turn([&](Instance& instance) { instance.restore(state); });
  }

  void seed(uint64_t seed) {
    without_gil([&] { shared_->seed(seed); });
  }

  void cancel() { shared_->cancel(); }
  const std::string& device() const { return shared_->device(); }
  int threads() const { return shared_->threads(); }

 private:
  static std::vector<TensorView> views_of(const std::vector<Array>& arrays) {
    std::vector<TensorView> views(arrays.size());
    std::ranges::transform(arrays, views.begin(), view_of);
    return views;
  }

  /// It waits without the GIL, which the thread whose turn it is may need to look at signals.
  void in_turn(const std::function<void(Instance&)>& work) {
    without_gil([&] { shared_->use(work); });
  }

  Loaded loaded_;
  std::optional<SharedInstance> shared_;
};

}  // namespace

void define_model(nb::module_& module) {
  nb::class_<Loaded>(module, "Loaded")
      .def("__init__", load, "path"_a, "weights"_a, "device"_a, "threads"_a, "precision"_a,
           "verify"_a, "loop_limit"_a.none())
      .def("methods", describe_methods)
      .def("find_method", [](const Loaded& loaded, const std::string& name) {
        return find_method(loaded.program, name);
      });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<Loaded>())
      .def("seed", &Runner::seed)
      .def("run", &Runner::run)
      .def("profile", &Runner::profile)
      .def("reset", &Runner::reset)
      .def("snapshot", &Runner::snapshot)
      .def("restore", &Runner::restore)
      .def("cancel", &Runner::cancel)
      .def("device", &Runner::device)
      .def("threads", &Runner::threads);
}

}  // namespace taper::python

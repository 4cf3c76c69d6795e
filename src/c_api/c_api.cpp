#include "taper/c_api.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/check.h"
#include "base/encodings.h"
#include "base/fork.h"
#include "base/layout.h"
#include "base/paths.h"
#include "c_api/operators.h"
#include "c_api/program.h"
#include "runtime/session.h"
#include "taper/generate.h"
#include "taper/runtime.h"

using namespace taper;

static_assert(TAPER_FLOAT8_E5M2FNUZ + 1 == kDTypeCount);
static_assert(TAPER_CANCELLED == 1 + static_cast<int>(ErrorKind::Cancelled));
static_assert(TAPER_FINISH_CANCELLED == 1 + static_cast<int>(Finish::Cancelled));
static_assert(kMaxRank <= 32, "taper_input_details has a bit for each dimension");

struct taper_program {  // NOLINT(readability-identifier-naming)
  explicit taper_program(Program loaded) : program(std::move(loaded)) {
    for (const MethodInfo& method : program.methods()) {
      methods.push_back({method.name.c_str(), method.inputs.size(), describe(method.inputs),
                         method.outputs.size(), describe(method.outputs)});
    }
  }

  const taper_tensor_info* describe(const std::vector<TensorInfo>& tensors) {
    std::vector<taper_tensor_info>& list = lists.emplace_back();
    for (const TensorInfo& tensor : tensors) {
      list.push_back({tensor.name.c_str(), static_cast<int32_t>(tensor.dtype), tensor.shape.size(),
                      tensor.shape.data()});
    }
    return list.data();
  }

  Program program;
  std::deque<std::vector<taper_tensor_info>> lists;
  std::vector<taper_method_info> methods;
  Operators operators;
};

struct taper_session {  // NOLINT(readability-identifier-naming)
  struct Outputs {
    std::vector<Tensor> tensors;
    std::vector<taper_tensor> described;
  };

  /// Each thread's latest outputs are its own, so that no other's run replaces them while it reads.
  /// A run takes them out, so that a fork never sees them half written.
  void swap_outputs(Outputs& other) {
    // A later thread reuses this address, and so the outputs. MinGW never reuses a thread's id.
    thread_local char this_thread = 0;
    const std::unique_lock lock = delay_forks();
    std::swap(outputs[&this_thread], other);
  }

  Session session;
  Program program;
  std::map<const void*, Outputs> outputs = {};
};

struct taper_snapshot {  // NOLINT(readability-identifier-naming)
  Session::State state;
  std::vector<taper_state> described = {};
};

struct taper_generator {  // NOLINT(readability-identifier-naming)
  Generator generator;
};

namespace {

thread_local std::string last_error;

/// Clang compiles a handler that names a `thread_local` itself into a trap, in WebAssembly.
taper_status failure(taper_status status, const char* text) {
  last_error = text;
  return status;
}

/// No exception may cross into C.
taper_status guarded(const auto& action) noexcept {
  try {
    action();
    return TAPER_OK;
  } catch (const Error& error) {
    return failure(static_cast<taper_status>(1 + static_cast<int>(error.kind())), error.what());
  } catch (const std::bad_alloc&) {
    return failure(TAPER_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return failure(TAPER_UNSUPPORTED, error.what());
  }
}

template <typename T>
T* given(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorKind::InvalidArgument, "'{}' is NULL", name);
  return pointer;
}

template <typename T>
std::span<T> given(T* items, size_t count, std::string_view name) {
  return count == 0 ? std::span<T>() : std::span(given(items, name), count);
}

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

TensorView to_view(const taper_tensor& tensor) {
  if (tensor.dtype < TAPER_BOOL || tensor.dtype >= kDTypeCount)
    fail(ErrorKind::InvalidArgument, "{} is no taper_dtype", tensor.dtype);
  if (tensor.rank > kMaxRank)
    fail(ErrorKind::InvalidArgument, "the rank is {}, and the limit is {}", tensor.rank, kMaxRank);
  const std::span shape = given(tensor.shape, tensor.rank, "shape");
  return {static_cast<DType>(tensor.dtype),
          tensor.data,
          {shape.begin(), shape.end()},
          tensor.strides == nullptr ? Dims() : Dims(tensor.strides, tensor.strides + tensor.rank)};
}

MemoryFile to_file(const taper_memory_file& file) {
  return {given(static_cast<const std::byte*>(file.data), file.size, "data")};
}

/// Puts the caller's buffers, and no earlier ones, in the places of a method's outputs. Returns the
/// tensors that they replace, which may be this run's inputs.
std::vector<Tensor> use_buffers(std::span<const taper_buffer> buffers, const MethodInfo& method,
                                std::vector<Tensor>& outputs) {
  if (buffers.size() > method.outputs.size()) {
    fail(ErrorKind::InvalidArgument, "got {} buffers, but '{}' has {} outputs", buffers.size(),
         method.name, method.outputs.size());
  }
  std::vector<Tensor> replaced;
  for (Tensor& output : outputs) {
    if (output.is_borrowed()) output = {};
  }
  outputs.resize(std::max(outputs.size(), buffers.size()));
  for (size_t k = 0; k < buffers.size(); ++k) {
    if (buffers[k].data == nullptr) continue;
    const DType dtype = method.outputs[k].dtype;
    const auto count = static_cast<int64_t>(buffers[k].size / element_size(dtype));
    if (reinterpret_cast<uintptr_t>(buffers[k].data) % element_size(dtype) != 0)
      fail(ErrorKind::InvalidArgument, "buffer {} is not aligned to its elements", k);
    replaced.push_back(std::exchange(outputs[k], {{dtype, buffers[k].data, {count}}, nullptr}));
  }
  return replaced;
}

GenerateOptions to_options(const taper_generate_options& chosen) {
  GenerateOptions options{.sampling = {.temperature = chosen.temperature,
                                       .top_k = chosen.top_k,
                                       .min_p = chosen.min_p}};
  if (chosen.repeat_penalty != 0) options.sampling.repeat_penalty = chosen.repeat_penalty;
  if (chosen.top_p != 0) options.sampling.top_p = chosen.top_p;
  if (chosen.seed != nullptr) options.sampling.seed = *chosen.seed;
  if (chosen.max_tokens != nullptr) options.max_tokens = *chosen.max_tokens;
  if (chosen.end_tokens != nullptr)
    options.end_tokens.emplace(chosen.end_tokens, chosen.end_tokens + chosen.end_token_count);
  if (chosen.constrain != nullptr) {
    options.constrain = [constrain = chosen.constrain,
                         context = chosen.context](std::span<float> logits) {
      constrain(context, logits.data(), logits.size());
    };
  }
  return options;
}

}  // namespace

taper_program* c_api::to_c(Program program) { return new taper_program(std::move(program)); }

const char* taper_version() { return version(); }
const char* taper_last_error() { return last_error.c_str(); }

taper_status taper_set_memory_limit(int64_t bytes) {
  return guarded([&] { set_memory_limit(bytes); });
}

taper_status taper_program_load(const char* path, const taper_load_options* options,
                                taper_program** program) {
  return guarded([&] {
    *given(program, "program") = nullptr;
    const taper_load_options chosen = options != nullptr ? *options : taper_load_options{};
    std::vector<std::filesystem::path> weights;
    for (const char* file : given(chosen.weight_files, chosen.weight_file_count, "weight_files"))
      weights.push_back(path_from_text(given(file, "weight_files[k]")));
    *program = c_api::to_c(
        Program::load(path_from_text(given(path, "path")), weights,
                      chosen.ignore_checksums != 0 ? Checksums::Ignore : Checksums::Verify));
  });
}

taper_status taper_program_load_from_memory(taper_memory_file file,
                                            const taper_memory_file* weights, size_t weight_count,
                                            int32_t ignore_checksums, taper_program** program) {
  return guarded([&] {
    *given(program, "program") = nullptr;
    std::vector<MemoryFile> weight_files(weight_count);
    std::ranges::transform(given(weights, weight_count, "weights"), weight_files.begin(), to_file);
    *program = c_api::to_c(
        Program::load_from_memory(to_file(file), weight_files,
                                  ignore_checksums != 0 ? Checksums::Ignore : Checksums::Verify));
  });
}

taper_status taper_program_set_operator(taper_program* program, const char* name,
                                        taper_kernel kernel, void* context) {
  return guarded([&] {
    const std::string key = given(name, "name");
    given(program, "program")->operators[key] =
        c_api::wrap_kernel(key, given(kernel, "kernel"), context);
  });
}

void taper_program_free(taper_program* program) { delete program; }

taper_status taper_program_methods(const taper_program* program, const taper_method_info** methods,
                                   size_t* count) {
  return guarded([&] {
    *given(methods, "methods") = given(program, "program")->methods.data();
    *given(count, "count") = program->methods.size();
  });
}

taper_status taper_program_input(const taper_program* program, const char* method, size_t input,
                                 taper_input_details* details) {
  return guarded([&] {
    *given(details, "details") = {};
    const Program& loaded = given(program, "program")->program;
    const size_t index = find_method(loaded, text_or_empty(method));
    const MethodInfo& info = loaded.methods()[index];
    if (input >= info.inputs.size())
      fail(ErrorKind::InvalidArgument, "'{}' has no input {}", info.name, input);
    const Shape shape = loaded.model().methods[index].input_type(static_cast<int64_t>(input)).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != info.inputs[input].shape[axis]) details->dynamic_dimensions |= 1U << axis;
    }
    if (const std::optional<Tensor>& baked = info.inputs[input].baked_value)
      details->baked_value = baked->data();
  });
}

taper_status taper_program_file(const taper_program* program, const char* name,
                                taper_memory_file* file) {
  return guarded([&] {
    *given(file, "file") = {};
    if (const auto bytes = given(program, "program")->program.file(given(name, "name")))
      *file = {bytes->empty() ? static_cast<const void*>("") : bytes->data(), bytes->size()};
  });
}

taper_status taper_session_create(const taper_program* program,
                                  const taper_session_options* options, taper_session** session) {
  return guarded([&] {
    *given(session, "session") = nullptr;
    const taper_session_options chosen = options != nullptr ? *options : taper_session_options{};
    const SessionOptions converted{
        .method = text_or_empty(chosen.method),
        .device = text_or_empty(chosen.device),
        .threads = chosen.threads,
        .precision = chosen.use_fp16 != 0 ? Precision::Float16 : Precision::Float32,
        .loop_limit = chosen.loop_limit != 0 ? chosen.loop_limit : kDefaultLoopLimit,
        .operators = given(program, "program")->operators};
    *session = new taper_session{Session(program->program, converted), program->program};
  });
}

taper_status taper_session_spawn(const taper_session* session, taper_session** spawned) {
  return guarded([&] {
    *given(spawned, "spawned") = nullptr;
    *spawned = new taper_session{given(session, "session")->session.spawn(), session->program};
  });
}

void taper_session_free(taper_session* session) { delete session; }

taper_status taper_session_run(taper_session* session, const char* method,
                               const taper_tensor* inputs, size_t input_count,
                               const taper_tensor** outputs, size_t* output_count) {
  return taper_session_run_into(session, method, inputs, input_count, nullptr, 0, outputs,
                                output_count);
}

taper_status taper_session_run_into(taper_session* session, const char* method,
                                    const taper_tensor* inputs, size_t input_count,
                                    const taper_buffer* buffers, size_t buffer_count,
                                    const taper_tensor** outputs, size_t* output_count) {
  return guarded([&] {
    *given(outputs, "outputs") = nullptr;
    *given(output_count, "output_count") = 0;
    taper_session& self = *given(session, "session");
    std::vector<TensorView> views(input_count);
    std::ranges::transform(given(inputs, input_count, "inputs"), views.begin(), to_view);
    const MethodInfo& called = method != nullptr
                                   ? self.program.methods()[find_method(self.program, method)]
                                   : self.session.method();
    taper_session::Outputs own;
    self.swap_outputs(own);
    try {
      const std::vector<Tensor> replaced =
          use_buffers(given(buffers, buffer_count, "buffers"), called, own.tensors);
      self.session.call(called.name, views, own.tensors);
    } catch (...) {
      self.swap_outputs(own);
      throw;
    }
    own.described.clear();
    for (const Tensor& output : own.tensors) own.described.push_back(c_api::to_c(output));
    *outputs = own.described.data();
    *output_count = own.described.size();
    self.swap_outputs(own);
  });
}

taper_status taper_session_reset(taper_session* session) {
  return guarded([&] { given(session, "session")->session.reset(); });
}

taper_status taper_session_snapshot(const taper_session* session, taper_snapshot** snapshot,
                                    const taper_state** states, size_t* count) {
  return guarded([&] {
    *given(snapshot, "snapshot") = nullptr;
    auto made = std::make_unique<taper_snapshot>();
    made->state = given(session, "session")->session.snapshot();
    for (const auto& [name, tensor] : made->state)
      made->described.push_back({name.c_str(), c_api::to_c(tensor)});
    *given(states, "states") = made->described.data();
    *given(count, "count") = made->described.size();
    *snapshot = made.release();
  });
}

void taper_snapshot_free(taper_snapshot* snapshot) { delete snapshot; }

taper_status taper_session_restore(taper_session* session, const taper_state* states,
                                   size_t count) {
  return guarded([&] {
    Session::State state;
    for (const taper_state& one : given(states, count, "states"))
      state[given(one.name, "name")] = Tensor(to_view(one.tensor), nullptr);
    given(session, "session")->session.restore(state);
  });
}

taper_status taper_session_seed(taper_session* session, uint64_t seed) {
  return guarded([&] { given(session, "session")->session.seed(seed); });
}

void taper_session_cancel(taper_session* session) {
  if (session != nullptr) session->session.cancel();
}

taper_status taper_generator_create(const taper_session* session, taper_generator** generator) {
  return guarded([&] {
    *given(generator, "generator") = nullptr;
    const taper_session& parent = *given(session, "session");
    *generator = new taper_generator{Generator(parent.program, parent.session.spawn())};
  });
}

void taper_generator_free(taper_generator* generator) { delete generator; }

taper_status taper_generator_describe(const taper_generator* generator,
                                      taper_generator_info* info) {
  return guarded([&] {
    const Generator& self = given(generator, "generator")->generator;
    *given(info, "info") = {self.context_length(), self.sample_rate(), self.end_tokens().data(),
                            self.end_tokens().size(), self.has_encoder() ? 1 : 0};
  });
}

taper_status taper_generator_start(taper_generator* generator, const taper_tensor* prompt,
                                   const taper_generate_options* options) {
  return guarded([&] {
    Generator& self = given(generator, "generator")->generator;
    const TensorView view = to_view(*given(prompt, "prompt"));
    GenerateOptions chosen = options != nullptr ? to_options(*options) : GenerateOptions();
    if (view.dtype() == DType::Float32) return self.start_audio(view, std::move(chosen));
    if (view.dtype() != DType::Int64 || view.shape().size() != 1) {
      fail(ErrorKind::InvalidArgument, "a prompt is int64[T] or float32[N], but this is {}",
           describe(view));
    }
    self.start(Tensor::copy_of(view).values<Token>(), std::move(chosen));
  });
}

taper_status taper_generator_next(taper_generator* generator, int64_t* token) {
  return guarded([&] {
    *given(token, "token") = -1;
    *token = given(generator, "generator")->generator.next().value_or(-1);
  });
}

taper_finish taper_generator_finish(const taper_generator* generator) {
  const std::optional<Finish> finish =
      generator != nullptr ? generator->generator.finish() : std::nullopt;
  return finish ? static_cast<taper_finish>(1 + static_cast<int>(*finish)) : TAPER_UNFINISHED;
}

void taper_generator_cancel(taper_generator* generator) {
  if (generator != nullptr) generator->generator.cancel();
}

#include "runtime/session.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "base/cancellation.h"
#include "base/check.h"
#include "engines/opaque/custom_engine.h"
#include "runtime/prepared_program.h"

namespace taper {

size_t find_method(const Program& program, const std::string& name) {
  const std::vector<MethodInfo>& methods = program.methods();
  if (name.empty() && methods.size() == 1) return 0;
  const std::string_view wanted = name.empty() ? std::string_view("forward") : name;
  const auto found = std::ranges::find(methods, wanted, &MethodInfo::name);
  if (found != methods.end()) return found - methods.begin();
  std::string names;
  for (const MethodInfo& method : methods) names += (names.empty() ? "" : ", ") + method.name;
  throw Error(ErrorKind::InvalidArgument, fmt::format("there is no method '{}'", wanted), "",
              "the program has: " + names);
}

/// While it lives, this thread has the session to itself, and `cancel` stops its work.
class Session::Impl::Turn {
 public:
  explicit Turn(Impl& session)
      : lock_(session.mutex_),
        scope_([&session] { return session.is_cancelled_.load(std::memory_order_relaxed); }) {
    session.is_cancelled_.store(false, std::memory_order_relaxed);
  }

 private:
  std::scoped_lock<ForkSafeMutex> lock_;
  CancellationScope scope_;
};

Session::Impl::Impl(Program program, SessionOptions options, EngineFactory open)
    : program_(std::move(program)),
      options_(std::move(options)),
      open_engines_(std::move(open)),
      chosen_method_(find_method(program_, options_.method)),
      state_(while_unchanged(program_.model().files,
                             [&] { return StateStore(program_.prepared().states()); })) {
  const Turn turn(*this);
  while_unchanged(program_.model().files, [&] { runner(chosen_method_); });
  for (const auto& engine : running().engines) threads_ = std::max(threads_, engine->threads());
}

Session::Impl::Running& Session::Impl::running() {
  if (running_ == nullptr) {
    auto made = std::make_unique<Running>(Running{open_engines_(), {}});
    made->methods.resize(program_.methods().size());
    running_ = std::move(made);
  }
  return *running_;
}

MethodRunner& Session::Impl::runner(size_t method) {
  std::unique_ptr<MethodRunner>& slot = running().methods[method];
  if (slot == nullptr) {
    const Method& prepared = program_.prepared().method(
        method, running_->engines[0]->has_fused_kernels() ? FusedKernels::Yes : FusedKernels::No);
    require_kernels(prepared.graph, options_.operators);
    slot = std::make_unique<MethodRunner>(prepared, running_->engines, state_, options_.loop_limit);
  }
  running_->latest = slot.get();
  return *slot;
}

void Session::Impl::run_in_turn(size_t method, std::span<const TensorView> inputs,
                                std::vector<Tensor>& outputs, std::vector<Event>* events) {
  state_.require_intact();
  const RandomStream::Scope draws(random_);
  while_unchanged(program_.model().files, [&] { runner(method).run(inputs, outputs, events); });
}

void Session::Impl::run(size_t method, std::span<const TensorView> inputs,
                        std::vector<Tensor>& outputs, std::vector<Event>* events) {
  const Turn turn(*this);
  run_in_turn(method, inputs, outputs, events);
}

TimedCall Session::Impl::rehearse(size_t method, std::span<const TensorView> inputs,
                                  std::vector<Tensor>& outputs) {
  const Turn turn(*this);
  const State before = state_.snapshot(state_holder());
  TimedCall call{Clock::now(), {}, {}};
  run_in_turn(method, inputs, outputs, &call.events);
  call.duration = Clock::now() - call.start;
  state_.restore(before, state_holder());
  return call;
}

void Session::Impl::recover_from_fork(bool was_interrupted) {
  const auto survives = [](const auto& engine) { return engine->survives_fork(); };
  if (!was_interrupted && (running_ == nullptr || std::ranges::all_of(running_->engines, survives)))
    return;
  std::ignore = running_.release();  // What cannot be used cannot be destroyed either.
  state_.lose_to_fork();
}

Session::Session(const Program& program, const SessionOptions& options) {
  const SessionOptions chosen = with_defaults(options, program.model());
  impl_ = std::make_unique<Impl>(program, chosen, engine_factory(program, chosen));
}

Session::Session(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Session Session::spawn() const {
  return Session(std::make_unique<Impl>(impl_->program_, impl_->options_, impl_->open_engines_));
}

void Session::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs) {
  impl_->run(impl_->chosen_method_, inputs, outputs);
}

std::vector<Tensor> Session::run(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  run(inputs, outputs);
  return outputs;
}

std::vector<Tensor> Session::run(std::initializer_list<TensorView> inputs) {
  return run(std::span(inputs.begin(), inputs.size()));
}

void Session::call(const std::string& method, std::span<const TensorView> inputs,
                   std::vector<Tensor>& outputs) {
  impl_->run(find_method(impl_->program_, method), inputs, outputs);
}

std::vector<Tensor> Session::call(const std::string& method, std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  call(method, inputs, outputs);
  return outputs;
}

std::vector<Tensor> Session::call(const std::string& method,
                                  std::initializer_list<TensorView> inputs) {
  return call(method, std::span(inputs.begin(), inputs.size()));
}

void Session::prepare(const std::string& method, std::span<const TensorView> inputs) {
  const size_t index = find_method(impl_->program_, method);
  const Impl::Turn turn(*impl_);
  impl_->state_.require_intact();
  RandomStream unused;
  const RandomStream::Scope draws(unused);
  while_unchanged(impl_->program_.model().files, [&] { impl_->runner(index).prepare(inputs); });
  // Most of what has been read of them is never needed again.
  for (const Bytes& file : impl_->program_.model().files) file.release_pages();
}

std::vector<Session::KernelTime> Session::profile(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  std::vector<Event> events;
  impl_->run(impl_->chosen_method_, inputs, outputs, &events);
  std::vector<KernelTime> times;
  std::unordered_map<const KernelInfo*, size_t> rows;
  for (const auto& [kernel, start, duration, runs] : events) {
    const auto [row, is_new] = rows.emplace(kernel.get(), times.size());
    if (is_new) times.push_back({kernel->name, location_of(kernel->work->origins)});
    times[row->second].milliseconds += milliseconds_in(duration);
  }
  return times;
}

void Session::cancel() noexcept { impl_->is_cancelled_ = true; }

void Session::seed(uint64_t seed) {
  const Impl::Turn turn(*impl_);
  impl_->random_.seed(seed);
}

void Session::reset() {
  const Impl::Turn turn(*impl_);
  impl_->state_.reset(impl_->state_holder());
}

Session::State Session::snapshot() const {
  const Impl::Turn turn(*impl_);
  for (const Bytes& file : impl_->program_.model().files) file.require_unchanged();
  return impl_->state_.snapshot(impl_->state_holder());
}

void Session::restore(const State& state) {
  const Impl::Turn turn(*impl_);
  impl_->state_.restore(state, impl_->state_holder());
}

const MethodInfo& Session::method() const {
  return impl_->program_.methods()[impl_->chosen_method_];
}

const std::string& Session::device() const { return impl_->options_.device; }
int Session::threads() const { return impl_->threads_; }

std::map<std::string, int64_t> Session::node_counts() const {
  const Impl::Turn turn(*impl_);
  std::map<std::string, int64_t> counts;
  if (const MethodRunner* latest = impl_->running().latest)
    latest->interpreter().count_nodes(counts);
  return counts;
}

}  // namespace taper

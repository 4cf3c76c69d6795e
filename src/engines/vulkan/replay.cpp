#include "engines/vulkan/replay.h"

#include <fmt/core.h>

#include <chrono>
#include <cstring>
#include <utility>

#include "base/cancellation.h"
#include "base/integers.h"
#include "engines/vulkan/storage.h"
#include "engines/vulkan/submissions.h"
#include "graph/scalar_math.h"

namespace taper::vulkan {
namespace {

int64_t parameter_pitch(const Traits& traits) {
  return round_up(sizeof(Parameters), traits.alignment);
}

/// The parameters of each dispatch, by its sequence number.
Constant all_parameters(const Plan& plan, int64_t pitch) {
  Tensor bytes(DType::Int32,
               {(std::ssize(plan.dispatches) + std::ssize(plan.undo)) * pitch / kWordBytes});
  std::memset(bytes.mutable_data(), 0, bytes.byte_count());
  for (const std::vector<Dispatch>* dispatches : {&plan.dispatches, &plan.undo}) {
    for (const Dispatch& dispatch : *dispatches)
      std::memcpy(static_cast<std::byte*>(bytes.mutable_data()) + (dispatch.sequence * pitch),
                  &dispatch.parameters, sizeof(Parameters));
  }
  return {{}, bytes.byte_count(), [bytes] { return bytes; }};
}

[[noreturn]] void raise(const ivec4& fault, const std::string& message) {
  if (fault[0] == kDivisionByZero) fail_on_division_by_zero();
  if (static_cast<uint32_t>(fault[0]) >= kBadIndex)
    fail_on_index((int64_t{fault[2]} << 32) | static_cast<uint32_t>(fault[1]), fault[3]);
  throw Error(ErrorKind::InvalidArgument, message);
}

/// What the host does around the dispatches.
std::shared_ptr<const KernelInfo> host_task(std::string_view name) {
  return std::make_shared<KernelInfo>(
      KernelInfo{fmt::format("host: {}", name), kEngineName, std::make_shared<Work>()});
}

}  // namespace

Replay::Replay(Plan plan, Gpu& gpu, Residents& residents)
    : plan_(std::move(plan)), gpu_(gpu), residents_(residents), mirrors_(plan_.carried.size()) {
  if (plan_.dispatches.empty()) return;
  std::vector<const Kernel*> kernels;
  kernels.reserve(plan_.undo.size() + plan_.dispatches.size());
  for (const Dispatch& dispatch : plan_.undo) kernels.push_back(&dispatch.kernel);
  for (const Dispatch& dispatch : plan_.dispatches) {
    kernels.push_back(&dispatch.kernel);
    if (dispatch.failure) fallible_.push_back(&dispatch);
  }
  std::ranges::sort(fallible_, {}, &Dispatch::sequence);
  gpu.compile(kernels);

  plan_.constants.push_back(all_parameters(plan_, parameter_pitch(gpu.traits())));
  constants_ = residents.load(std::exchange(plan_.constants, {}));
  parameters_ = constants_.back();
  if (plan_.saved_bytes > 0) saved_ = gpu.allocate(plan_.saved_bytes, Heap::Device);
  residents.reserve(plan_.arena_bytes);
}

Range Replay::range_of(size_t buffer) const {
  const auto& [kind, bytes, position, arena] = plan_.buffers[buffer];
  if (kind == Buffer::Constant) return constants_[position];
  if (kind == Buffer::Carried) return mirrors_[position]->range;
  return (kind == Buffer::Saved ? saved_ : residents_.arenas()[arena]).part(position, bytes);
}

Range Replay::faults() const {
  const int64_t count = fallible_.empty() ? 0 : fallible_.back()->sequence + 1;
  return residents_.arenas()[Buffer::Download].part(0, count * gpu_.traits().alignment);
}

Range Replay::fault_of(const Dispatch& dispatch) const {
  return residents_.arenas()[Buffer::Download].part(dispatch.sequence * gpu_.traits().alignment,
                                                    sizeof(ivec4));
}

std::unique_ptr<Recording> Replay::record(const std::vector<Dispatch>& dispatches,
                                          std::span<const Slice> slices) const {
  std::vector<Command> commands;
  commands.reserve(slices.size());
  for (int64_t level = dispatches[slices[0].dispatch].level; const Slice& slice : slices) {
    const Dispatch& dispatch = dispatches[slice.dispatch];
    Command command{&dispatch.kernel,
                    dispatch.parameters.groups,
                    slice.part,
                    slice.parts,
                    std::exchange(level, dispatch.level) != dispatch.level,
                    {}};
    // An input that the dispatch lacks must still be bound to something.
    command.bindings.fill(
        parameters_.part(dispatch.sequence * parameter_pitch(gpu_.traits()), sizeof(Parameters)));
    command.bindings[kFaultBinding] = fault_of(dispatch);
    for (size_t k = 0; k < dispatch.buffers.size(); ++k)
      command.bindings.at(kFirstOperandBinding + k) = range_of(dispatch.buffers[k]);
    commands.push_back(std::move(command));
  }
  return gpu_.record(std::move(commands));
}

Recordings& Replay::bind(std::span<const void* const> inputs) {
  residents_.reserve(plan_.arena_bytes);
  Recordings& recordings = residents_.recordings(this);
  for (size_t k = 0; k < mirrors_.size(); ++k) {
    const Transfer& tensor = plan_.carried[k];
    const std::shared_ptr<Mirror>& mirror =
        residents_.take(inputs[tensor.index], tensor.dtype, tensor.count);
    if (mirror == mirrors_[k]) continue;
    recordings.clear();
    mirrors_[k] = mirror;
  }
  recordings.reserve(plan_.submissions.size());
  while (recordings.size() < plan_.submissions.size())
    recordings.push_back(record(plan_.dispatches, plan_.submissions[recordings.size()].slices));
  return recordings;
}

void Replay::submit(const Recordings& recordings, std::span<double> seconds) {
  for (size_t k = 0; k < recordings.size(); ++k) {
    const auto& [slices, can_cancel] = plan_.submissions[k];
    try {
      if (can_cancel) poll_cancellation();
    } catch (const Error&) {
      restore_after(slices[0].dispatch);
      throw;
    }
    if (seconds.empty()) {
      recordings[k]->replay();
    } else {
      for (auto slice = slices.begin(); const double time : recordings[k]->replay_timed())
        seconds[slice++->dispatch] += time;
    }
  }
}

void Replay::restore_after(size_t finished) {
  const std::vector<Slice> slices = undo_after(plan_, finished);
  if (slices.empty()) return;
  residents_.reserve(plan_.arena_bytes);
  record(plan_.undo, slices)->replay();
}

void Replay::report_failure() {
  faults().invalidate();
  for (const Dispatch* dispatch : fallible_) {
    ivec4 fault;
    std::memcpy(fault.data(), fault_of(*dispatch).host, sizeof fault);
    if (fault[0] == 0) continue;
    undo();
    try {
      raise(fault, *dispatch->failure);
    } catch (const Error& error) {
      throw located(error, dispatch->info->work->origins);
    }
  }
}

void Replay::run_on_device(std::span<const void* const> inputs, std::span<void* const> outputs,
                           std::vector<Event>* events) {
  static const auto kUpload = host_task("upload");
  static const auto kWait = host_task("submit and wait");
  static const auto kDownload = host_task("download");
  EventRecorder recorder(events);
  for (const Transfer& input : plan_.inputs) residents_.fetch(inputs[input.index]);
  const Recordings& recordings = bind(inputs);
  for (const Transfer& input : plan_.inputs)
    to_stored(input.dtype, input.count, inputs[input.index], range_of(input.buffer).host);
  for (const Dispatch* dispatch : fallible_)
    std::memset(fault_of(*dispatch).host, 0, sizeof(ivec4));
  faults().flush();
  recorder.end(kUpload);

  std::vector<double> seconds(events != nullptr ? plan_.dispatches.size() : 0);
  submit(recordings, seconds);
  for (size_t k = 0; k < seconds.size(); ++k) {
    recorder.add(plan_.dispatches[k].info,
                 std::chrono::round<Clock::duration>(std::chrono::duration<double>(seconds[k])));
  }
  recorder.end(kWait);

  report_failure();
  for (const Transfer& output : plan_.outputs) {
    const Range result = range_of(output.buffer);
    result.invalidate();
    from_stored(output.dtype, output.count, result.host, outputs[output.index]);
  }
  recorder.end(kDownload);
}

void Replay::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                 std::vector<Event>* events) {
  if (!plan_.dispatches.empty()) run_on_device(inputs, outputs, events);
  for (const auto& [output, source, bytes] : plan_.handovers) {
    const auto* input = std::get_if<int64_t>(&source);
    if (input != nullptr) residents_.fetch(inputs[*input]);
    residents_.forget(outputs[output]);
    std::memcpy(outputs[output],
                input != nullptr ? inputs[*input] : std::get<Tensor>(source).data(), bytes);
  }
}

}  // namespace taper::vulkan

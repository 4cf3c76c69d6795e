#include "tools/inspect/runs/recorded_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "formats/file_kind.h"
#include "listing/spelling.h"

namespace taper::inspect {
namespace {

using etdump::Event;

bool is_control(const Event& event) {
  return std::ranges::count(etdump::kControlEvents, event.name, &etdump::Control::event) > 0;
}

bool spans_instruction(const Event& event) {
  return event.name == etdump::kOperatorEvent || event.name == etdump::kDelegateEvent ||
         is_control(event);
}

RecordedCall::Purpose purpose_of(const etdump::Run& run) {
  if (run.name == etdump::kUntimedRun) return RecordedCall::Findings;
  const auto has_finding = [](const Event& event) {
    return event.note && (event.note->verdict || event.note->error);
  };
  return std::ranges::any_of(run.events, has_finding) ? RecordedCall::Check : RecordedCall::Run;
}

/// Events come as they end, so that of an instruction follows those within it.
std::optional<RecordedCall> gather(etdump::Run run) {
  const RecordedCall::Purpose purpose = purpose_of(run);
  std::vector<Step> steps;
  Step step;
  for (Event& event : run.events) {
    require(event.start <= event.end, "it is damaged: an event ends before it starts");
    if (event.name == etdump::kCallEvent)
      return RecordedCall{std::move(event), std::move(steps), purpose};
    if (event.instruction < 0) {
      if (event.note) steps.push_back({std::move(event)});
    } else if (event.debug_handle >= 0 || !event.debug_name.empty()) {
      step.inner.push_back(std::move(event));
    } else if (event.name.starts_with(etdump::kKernelPrefix)) {
      step.kernel = event.name.substr(etdump::kKernelPrefix.size());
      step.whole.note = std::move(event.note);
    } else if (spans_instruction(event)) {
      if (!event.note) event.note = std::move(step.whole.note);
      for (Event& inner : step.inner) inner.instruction = event.instruction;
      step.whole = std::move(event);
      steps.push_back(std::exchange(step, {}));
    }
  }
  return std::nullopt;
}

bool are_like_events(const Event& a, const Event& b) {
  const auto key = [](const Event& event) {
    static const etdump::Note no_note;
    const etdump::Note& note = event.note ? *event.note : no_note;
    return std::tie(event.name, event.instruction, event.debug_handle, event.debug_name,
                    note.method, note.program_hash, note.result);
  };
  return key(a) == key(b);
}

}  // namespace

bool are_alike(const RecordedCall& a, const RecordedCall& b) {
  return are_like_events(a.whole, b.whole) &&
         std::ranges::equal(a.steps, b.steps, [&](const Step& x, const Step& y) {
           return x.kernel == y.kernel && are_like_events(x.whole, y.whole) &&
                  std::ranges::equal(x.inner, y.inner, are_like_events);
         });
}

listing::Node::Kind Step::kind() const {
  if (whole.name == etdump::kDelegateEvent) return listing::Node::Delegate;
  return is_control(whole) ? listing::Node::Control : listing::Node::Call;
}

std::vector<RecordedCall> read_calls(const std::filesystem::path& path) {
  return read_file(path, [](const Bytes& file, FileKind kind) {
    if (kind != FileKind::EtDump) reject_file(kind, "an ETDump");
    std::vector<RecordedCall> calls;
    for (etdump::Run& run : etdump::read(file)) {
      if (std::optional<RecordedCall> call = gather(std::move(run)))
        calls.push_back(std::move(*call));
    }
    require(!calls.empty(), "it holds no finished call of a method");
    // Among calls that have steps, one without is of some method that only returns a constant.
    const auto has_steps = [](const RecordedCall& call) { return !call.steps.empty(); };
    if (std::ranges::any_of(calls, has_steps))
      std::erase_if(calls, [&](const auto& call) { return !has_steps(call) && !call.whole.note; });
    return calls;
  });
}

listing::Site site_of(const Event& event) {
  return event.debug_name.empty() ? listing::Site::of(event.instruction, event.debug_handle)
                                  : listing::Site{event.instruction, event.debug_name};
}

listing::Site spare_site_of(const Step& step) {
  const int64_t instruction = step.whole.instruction;
  if (step.kind() == listing::Node::Delegate) return {-1, fmt::format("delegate_{}", instruction)};
  if (step.kernel.empty()) return {-1, step.whole.name};
  return {-1, fmt::format("{}_{}", step.kernel.substr(0, step.kernel.find('.')), instruction)};
}

// XNNPACK's events are "KERNEL #N", and those of Vulkan's shaders are like JSON. Ours have a note.
std::string operator_of(const Event& event) {
  if (event.note && !event.note->op.empty()) return std::string(listing::base_name(event.note->op));
  std::string_view name = event.debug_name;
  constexpr std::string_view kShader = R"("kernel_name": ")";
  if (const size_t start = name.find(kShader); start != std::string_view::npos) {
    name.remove_prefix(start + kShader.size());
    return std::string(name.substr(0, name.find('"')));
  }
  if (!name.empty()) return std::string(name.substr(0, name.rfind(" #")));
  if (!event.name.empty()) return event.name;
  const std::string kernel = event.note ? event.note->kernel : "";
  return kernel.empty() ? "event" : kernel.substr(0, kernel.find(' '));
}

}  // namespace taper::inspect

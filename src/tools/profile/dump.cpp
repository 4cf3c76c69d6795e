#include "tools/profile/dump.h"

#include <algorithm>
#include <map>

#include "tools/profile/tally.h"

namespace taper::profile {
namespace {

using listing::Site;

struct Charge {
  uint64_t ticks = 0;
  etdump::Note note;
};

using Charges = std::map<Site, Charge>;

uint64_t ticks_in(Clock::duration time) { return std::chrono::nanoseconds(time).count(); }

/// The heaviest comes first.
std::vector<Site> sites_of(const Origins& origins) {
  std::vector<Site> sites;
  for (const auto& origin : origins) {
    if (origin->instruction >= 0)
      sites.push_back(Site::of(origin->instruction, origin->debug_handle));
  }
  return sites;
}

Charges charges_of(const std::vector<Finding>& findings) {
  Charges charges;
  for (const Finding& finding : findings) {
    const std::vector<Site> sites = sites_of(finding.origins);
    if (sites.empty()) continue;
    etdump::Note& note = charges[sites[0]].note;
    note.error = std::max(note.error.value_or(0), finding.error);
    note.is_first_wrong |= finding.is_first_wrong;
  }
  return charges;
}

void add_call(Charges& charges, const TimedCall& call) {
  TallyBook book;
  for (const Event& event : call.events) book.add(event);
  for (const Tally& tally : book.tallies()) {
    const std::vector<Site> sites = sites_of(tally.work().origins);
    if (sites.empty()) continue;
    Charge& heaviest = charges[sites[0]];
    if (ticks_in(tally.time) > heaviest.ticks) heaviest.note.kernel.clear();
    heaviest.ticks += ticks_in(tally.time);
    heaviest.note.flops += tally.work().flops * static_cast<double>(tally.runs);
    heaviest.note.bytes += tally.work().bytes * tally.runs;
    for (const Site& site : sites) {
      etdump::Note& note = charges[site].note;
      if (!note.kernel.empty()) continue;
      note.kernel = tally.kernel_names();
      note.engine = tally.kernels[0]->engine;
    }
  }
}

/// The name of the event around an instruction.
std::string_view event_name(const listing::Node& node) {
  if (node.kind == listing::Node::Delegate) return etdump::kDelegateEvent;
  const auto* control = std::ranges::find(etdump::kControlEvents, node.op, &etdump::Control::op);
  return control == etdump::kControlEvents.end() ? etdump::kOperatorEvent : control->event;
}

class CallWriter {
 public:
  CallWriter(const listing::Graph& method, Charges charges, const TimedCall& call)
      : method_(method),
        charges_(std::move(charges)),
        start_(ticks_in(call.start.time_since_epoch())),
        end_(start_ + ticks_in(call.duration)),
        now_(start_) {
    add_call(charges_, call);
  }

  etdump::Run write(const std::optional<etdump::Verdict>& verdict) && {
    // The calls inside a delegate follow it, and are in the order in which they run.
    std::map<int64_t, std::vector<const listing::Node*>> instructions;
    for (listing::Index k = 0; const listing::Node& node : method_.nodes) {
      if (node.instruction >= 0 && method_.sites.at(site_of(node))[0] == k)
        instructions[node.instruction].push_back(&node);
      ++k;
    }
    for (const auto& [index, nodes] : instructions)
      add_instruction(*nodes[0], std::span(nodes).subspan(1));
    events_.push_back({.name = std::string(etdump::kCallEvent),
                       .start = start_,
                       .end = std::max(end_, now_),
                       .note = etdump::Note{method_.name, method_.program_hash, verdict}});
    return {std::string(etdump::kCallRun), std::move(events_)};
  }

 private:
  static Site site_of(const listing::Node& node) {
    return Site::of(node.instruction, node.debug_handle);
  }

  /// From `start` until the node's own time has passed too.
  void add_event(const listing::Node& node, std::string name, uint64_t start) {
    Charge& charge = charges_[site_of(node)];
    if (!node.results.empty()) charge.note.result = node.results[0].type;
    now_ += charge.ticks;
    events_.push_back({.name = std::move(name),
                       .instruction = node.instruction,
                       .debug_handle = node.debug_handle,
                       .start = start,
                       .end = now_,
                       .note = std::move(charge.note)});
  }

  void add_instruction(const listing::Node& node, std::span<const listing::Node* const> calls) {
    const uint64_t start = now_;
    for (const listing::Node* call : calls) add_event(*call, "", now_);
    const std::string name(event_name(node));
    if (name != etdump::kOperatorEvent) return add_event(node, name, start);
    add_event(node, std::string(etdump::kKernelPrefix).append(etdump::kernel_name(node.op)), start);
    events_.push_back({.name = name, .instruction = node.instruction, .start = start, .end = now_});
  }

  const listing::Graph& method_;
  Charges charges_;
  uint64_t start_;
  uint64_t end_;
  uint64_t now_;
  std::vector<etdump::Event> events_;
};

}  // namespace

std::string dump(const std::vector<RecordedMethod>& methods) {
  std::vector<etdump::Run> runs;
  for (const auto& [method, recording, findings, verdict] : methods) {
    const uint64_t start = ticks_in(recording.load_start.time_since_epoch());
    const etdump::Event load{.name = std::string(etdump::kLoadEvent),
                             .start = start,
                             .end = start + ticks_in(recording.load_duration)};
    runs.push_back({std::string(etdump::kLoadRun), {load}});
    const Charges found = charges_of(findings);
    for (const std::vector<TimedCall>& pass : recording.passes) {
      for (const TimedCall& call : pass)
        runs.push_back(CallWriter(method, found, call).write(verdict));
    }
  }
  return etdump::serialize(runs);
}

}  // namespace taper::profile

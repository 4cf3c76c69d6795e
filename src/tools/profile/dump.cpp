#include "tools/profile/dump.h"

#include <algorithm>
#include <map>

#include "tools/profile/tally.h"

namespace taper::profile {
namespace {

using listing::Index;
using listing::Node;
using listing::Site;

struct Charge {
  uint64_t ticks = 0;
  etdump::Note note;
  /// Among those of its delegate: that of its node, or else of its first run.
  Index order = 0;
};

/// The name of the event around an instruction.
std::string_view event_name(const Node& node) {
  if (node.kind == Node::Delegate) return etdump::kDelegateEvent;
  const auto* control = std::ranges::find(etdump::kControlEvents, node.op, &etdump::Control::op);
  return control == etdump::kControlEvents.end() ? etdump::kOperatorEvent : control->event;
}

/// Every charge becomes an event, and all time is charged, so a dump loses none.
class CallWriter {
 public:
  CallWriter(const RecordedMethod& method, const TimedCall& call)
      : method_(method),
        graph_(method.listing),
        start_(nanoseconds_in(call.start.time_since_epoch())),
        end_(start_ + nanoseconds_in(duration_of(call))),
        now_(start_) {
    TallyBook book;
    book.add(call);
    for (const Tally& tally : book.tallies()) add(tally);
    for (const Finding& finding : method.findings) add(finding);
    add_idle_sites();
  }

  std::vector<etdump::Event> write(bool continues_pass) && {
    std::map<int64_t, std::vector<const Site*>> instructions;
    for (const auto& [site, charge] : charges_) instructions[site.instruction].push_back(&site);
    for (auto& [instruction, sites] : instructions) {
      std::ranges::sort(sites, {}, [&](const Site* site) { return charges_.at(*site).order; });
      write_instruction(instruction, sites);
    }
    events_.push_back(
        {.name = std::string(etdump::kCallEvent),
         .start = start_,
         .end = end_,
         .note = etdump::Note{graph_.name, graph_.program_hash, method_.verdict, continues_pass}});
    return std::move(events_);
  }

 private:
  const Node* node_at(const Site& site) const {
    const auto found = graph_.sites.find(site);
    return found == graph_.sites.end() ? nullptr : &graph_.nodes[found->second[0]];
  }

  bool is_opaque_delegate(int64_t instruction) const {
    const auto next = graph_.sites.upper_bound({instruction});
    return node_at({instruction})->kind == Node::Delegate &&
           (next == graph_.sites.end() || next->first.instruction != instruction);
  }

  /// What the listing has no node for falls to its instruction, or else stands alone. Only in an
  /// opaque delegate does it keep its name: ExecuTorch's Inspector would take any digits in that
  /// for the debug handle of a listed call.
  Charge& charge_at(Site site, const std::string& type) {
    if (site.instruction >= 0 && node_at(site) == nullptr) {
      if (node_at({site.instruction}) == nullptr) {
        site = {-1, type};
      } else if (!is_opaque_delegate(site.instruction)) {
        site.call.clear();
      }
    }
    const auto [entry, is_new] = charges_.try_emplace(site);
    Charge& charge = entry->second;
    if (!is_new) return charge;
    const Node* node = node_at(site);
    charge.order =
        node != nullptr ? node - graph_.nodes.data() : std::ssize(graph_.nodes) + charges_.size();
    if (node == nullptr || !site.call.empty()) charge.note.op = node != nullptr ? node->op : type;
    if (node != nullptr && !node->results.empty()) charge.note.result = node->results[0].type;
    return charge;
  }

  void add(const Tally& tally) {
    const auto name_kernel = [&, names = tally.kernel_names()](etdump::Note& note) {
      note.kernel = names;
      note.engine = tally.kernels[0]->engine;
    };
    Charge& heaviest = charge_at(tally.site, tally.type());
    if (nanoseconds_in(tally.time) >= heaviest.ticks) name_kernel(heaviest.note);
    heaviest.ticks += nanoseconds_in(tally.time);
    heaviest.note.flops += tally.flops;
    heaviest.note.bytes += tally.bytes;
    for (const auto& origin : tally.origins) {
      const Site site = site_of({origin});
      if (node_at(site) == nullptr) continue;
      etdump::Note& fused = charge_at(site, "").note;
      if (!fused.kernel.empty()) continue;
      name_kernel(fused);
      fused.host_instruction = tally.site.instruction;
      fused.host_call = tally.site.call;
    }
  }

  void add(const Finding& finding) {
    const Site site = site_of(finding.origins);
    if (site.instruction < 0) return;
    etdump::Note& note = charge_at(site, finding.origins[0]->op).note;
    note.error = std::max(note.error.value_or(0), finding.error);
    note.is_first_wrong |= finding.is_first_wrong;
  }

  /// Calls that need no kernel, such as views, ran too, unless nothing else in their body did.
  void add_idle_sites() {
    std::vector<bool> is_busy(graph_.nodes.size());
    for (const auto& [site, charge] : charges_) {
      if (node_at(site) == nullptr && node_at({site.instruction}) == nullptr) continue;
      const Node* node = node_at(node_at(site) != nullptr ? site : Site{site.instruction});
      for (Index k = node - graph_.nodes.data(); k >= 0; k = graph_.nodes[k].parent)
        is_busy[k] = true;
    }
    for (const auto& [site, nodes] : graph_.sites) {
      Index body = nodes[0];
      while (body >= 0 && graph_.nodes[body].kind != Node::Body) body = graph_.nodes[body].parent;
      if (body < 0 || is_busy[body]) charge_at(site, "");
    }
  }

  /// The event lasts from `start` until the site's own time has passed too.
  void write_event(const Site& site, etdump::Event event, uint64_t start) {
    Charge& charge = charges_[site];
    now_ += charge.ticks;
    event.instruction = site.instruction;
    event.start = start;
    event.end = now_;
    event.note = std::move(charge.note);
    events_.push_back(std::move(event));
  }

  void write_instruction(int64_t instruction, std::span<const Site* const> sites) {
    const uint64_t start = now_;
    for (const Site* site : sites) {
      if (instruction < 0) {
        write_event(*site, {.name = site->call}, now_);
      } else if (const Node* call = node_at(*site); call == nullptr) {
        write_event(*site, {.debug_name = site->call}, now_);
      } else if (!site->call.empty()) {
        write_event(*site, {.debug_handle = call->debug_handle}, now_);
      }
    }
    if (instruction < 0) return;
    const Node& node = *node_at({instruction});
    const std::string name(event_name(node));
    if (name != etdump::kOperatorEvent) return write_event({instruction}, {.name = name}, start);
    write_event({instruction},
                {.name = std::string(etdump::kKernelPrefix).append(etdump::kernel_name(node.op))},
                start);
    events_.push_back({.name = name, .instruction = instruction, .start = start, .end = now_});
  }

  const RecordedMethod& method_;
  const listing::Graph& graph_;
  std::map<Site, Charge> charges_;
  uint64_t start_;
  uint64_t end_;
  uint64_t now_;
  std::vector<etdump::Event> events_;
};

}  // namespace

std::string dump(const std::vector<RecordedMethod>& methods) {
  std::vector<etdump::Run> runs;
  for (const RecordedMethod& method : methods) {
    const Recording& recording = method.recording;
    const uint64_t start = nanoseconds_in(recording.load_start.time_since_epoch());
    const etdump::Event load{.name = std::string(etdump::kLoadEvent),
                             .start = start,
                             .end = start + nanoseconds_in(recording.load_duration)};
    runs.push_back({std::string(etdump::kLoadRun), {load}});
    const size_t before_calls = runs.size();
    for (const std::vector<TimedCall>& pass : recording.passes) {
      for (const TimedCall& call : pass) {
        runs.push_back(
            {std::string(etdump::kCallRun), CallWriter(method, call).write(&call != pass.data())});
      }
    }
    if (runs.size() == before_calls)
      runs.push_back({std::string(etdump::kUntimedRun), CallWriter(method, {}).write(false)});
  }
  return etdump::serialize(runs);
}

}  // namespace taper::profile

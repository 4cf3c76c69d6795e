#include "tools/inspect/runs/times.h"

#include <algorithm>
#include <map>

#include "tools/inspect/runs/fit.h"
#include "tools/profile/typical.h"

namespace taper::inspect {
namespace {

using etdump::Event;

constexpr double kTicksPerMillisecond = 1e6;

double milliseconds_between(uint64_t start, uint64_t end) {
  return static_cast<double>(static_cast<int64_t>(end - start)) / kTicksPerMillisecond;
}

double milliseconds_of(const Event& event) { return milliseconds_between(event.start, event.end); }

bool continues_pass(const Event& call) { return call.note && call.note->continues_pass; }

bool encloses(const Event& outer, const Event& inner) {
  return outer.start <= inner.start && inner.end <= outer.end;
}

/// Shares out the time of each step among its node and those of its inner events.
class CallTimer {
 public:
  /// `weight` is the call's part in a typical one.
  CallTimer(InspectedGraph& graph, const Placer& placer, const Event& call, double weight)
      : graph_(graph),
        placer_(placer),
        call_(call),
        weight_(weight),
        run_{milliseconds_of(call), {}, continues_pass(call)} {
    run_.spans.push_back({graph.graph.name, -1, 0, 0, run_.milliseconds});
  }

  void add_step(const Step& step, Index node) {
    add(step.whole, step.kernel.empty() ? step.whole.name : step.kernel, node, 1, call_.start);
    if (node < 0) return;
    const Wait wait = add_host_events(step, node);
    add_device_events(step, node, wait);
  }

  void finish() {
    graph_.typical_call_ms += weight_ * run_.milliseconds;
    double between = run_.milliseconds;
    for (const auto& [node, unbounded] : own_times_) {
      const double time = std::max(unbounded, 0.0);
      graph_.measurements[node].milliseconds.push_back(time);
      graph_.measurements[node].typical_ms += weight_ * time;
      between -= time;
    }
    graph_.between_nodes_ms += weight_ * std::max(between, 0.0);
    std::ranges::stable_sort(run_.spans, {},
                             [](const Span& span) { return std::pair(span.start_ms, span.depth); });
    graph_.runs.push_back(std::move(run_));
  }

 private:
  /// Where a host waits for its device.
  struct Wait {
    Index node;
    uint64_t start;
    double milliseconds;
  };

  /// An event that lies in another is taken out of that one's time. Returns the longest phase, or
  /// the step itself if it has none.
  Wait add_host_events(const Step& step, Index holder) {
    std::optional<Wait> longest;
    std::vector<const Event*> outermost;
    for (const Event& event : step.inner) {
      if (!encloses(step.whole, event)) continue;
      const Index node = placer_.node_of(event, holder);
      add(event, site_of(event).call, node, 2, call_.start);
      double own = milliseconds_of(event);
      for (; !outermost.empty() && encloses(event, *outermost.back()); outermost.pop_back())
        own -= milliseconds_of(*outermost.back());
      outermost.push_back(&event);
      own_times_[node] += own;
      if (own > (longest ? longest->milliseconds : 0)) longest = {node, event.start, own};
    }
    double unexplained = milliseconds_of(step.whole);
    for (const Event* event : outermost) unexplained -= milliseconds_of(*event);
    own_times_[holder] += unexplained;
    return longest.value_or(Wait{holder, step.whole.start, unexplained});
  }

  /// Events outside their step are on a device's clock, and are taken out of the wait. Shaders may
  /// overlap, and then share it.
  void add_device_events(const Step& step, Index holder, const Wait& wait) {
    std::vector<const Event*> events;
    double sum = 0;
    for (const Event& event : step.inner) {
      if (encloses(step.whole, event)) continue;
      events.push_back(&event);
      sum += milliseconds_of(event);
    }
    const double scale = sum > wait.milliseconds && sum > 0 ? wait.milliseconds / sum : 1;
    for (const Event* event : events) {
      const Index node = placer_.node_of(*event, holder);
      add(*event, site_of(*event).call, node, 3, events[0]->start - (wait.start - call_.start));
      own_times_[node] += scale * milliseconds_of(*event);
    }
    own_times_[wait.node] -= scale * sum;
  }

  /// `origin` is when the call began, on the event's clock.
  void add(const Event& event, const std::string& name, Index node, int64_t depth,
           uint64_t origin) {
    run_.spans.push_back({node < 0 ? name : graph_.graph.nodes[node].name, node, depth,
                          milliseconds_between(origin, event.start), milliseconds_of(event)});
    if (node < 0) return;
    Measurement& measured = graph_.measurements[node];
    if (!event.note) {
      const bool is_listed = graph_.graph.nodes[node].kind == listing::Node::Call &&
                             graph_.graph.nodes[node].op != operator_of(event);
      if (!event.debug_name.empty() && is_listed) measured.kernel = operator_of(event);
    } else if (const etdump::Note& note = *event.note; !note.engine.empty()) {
      measured.engine = note.engine;
      measured.kernel = note.kernel;
      const auto host = graph_.graph.sites.find({note.host_instruction, note.host_call});
      if (host != graph_.graph.sites.end() && event.start == event.end)
        measured.fused_into = host->second[0];
      measured.flops += weight_ * note.flops;
      measured.bytes += weight_ * static_cast<double>(note.bytes);
    }
  }

  InspectedGraph& graph_;
  const Placer& placer_;
  const Event& call_;
  double weight_;
  Run run_;
  std::map<Index, double> own_times_;
};

}  // namespace

void add_times(InspectedGraph& graph, std::vector<const RecordedCall*> calls) {
  const bool has_run = std::ranges::count(calls, RecordedCall::Run, &RecordedCall::purpose) > 0;
  std::erase_if(calls, [&](const RecordedCall* call) {
    return call->purpose != (has_run ? RecordedCall::Run : RecordedCall::Check);
  });
  std::vector<profile::CallTime> times;
  times.reserve(calls.size());
  for (const RecordedCall* call : calls) {
    const Event& whole = call->whole;
    times.push_back({whole.end - whole.start, continues_pass(whole)});
  }
  const std::vector<size_t> typical = profile::typical_calls(times);
  Placer placer(graph.graph);
  for (size_t index = 0; const RecordedCall* call : calls) {
    const bool is_typical = std::ranges::binary_search(typical, index++);
    CallTimer timer(graph, placer, call->whole,
                    is_typical ? 1 / static_cast<double>(typical.size()) : 0);
    for (size_t k = 0; const Index node : placer.nodes_of(*call))
      timer.add_step(call->steps[k++], node);
    timer.finish();
  }
}

}  // namespace taper::inspect

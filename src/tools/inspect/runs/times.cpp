#include "tools/inspect/runs/times.h"

#include <algorithm>
#include <map>

namespace taper::inspect {
namespace {

using etdump::Event;

constexpr double kTicksPerMillisecond = 1e6;

double milliseconds_between(uint64_t start, uint64_t end) {
  return static_cast<double>(static_cast<int64_t>(end - start)) / kTicksPerMillisecond;
}

double milliseconds_of(const Event& event) { return milliseconds_between(event.start, event.end); }

bool encloses(const Event& outer, const Event& inner) {
  return outer.start <= inner.start && inner.end <= outer.end;
}

class CallTimer {
 public:
  CallTimer(InspectedGraph& graph, const Event& call)
      : graph_(graph), call_(call), run_{milliseconds_of(call), {}} {
    run_.spans.push_back({graph.graph.name, -1, 0, 0, run_.milliseconds});
  }

  void add_step(const Step& step, Index node) {
    const double unexplained = milliseconds_of(step.whole) - add_inner(step);
    add(step.whole, step.kernel.empty() ? step.whole.name : step.kernel, node, 1, call_.start);
    if (node >= 0) own_times_[node] += std::max(unexplained, 0.0);
  }

  void finish() {
    for (const auto& [node, time] : own_times_)
      graph_.measurements[node].milliseconds.push_back(std::max(time, 0.0));
    std::ranges::stable_sort(run_.spans, {},
                             [](const Span& span) { return std::pair(span.start_ms, span.depth); });
    graph_.runs.push_back(std::move(run_));
  }

 private:
  Index node_of(const Event& event) const {
    const auto site = graph_.graph.sites.find(site_of(event));
    return site == graph_.graph.sites.end() ? -1 : site->second[0];
  }

  /// Adds a step's inner events, and returns the time that they explain. An event that lies in
  /// another is taken out of that one's time. Those outside the step are on a device's clock, and
  /// happened in the longest phase.
  double add_inner(const Step& step) {
    const auto is_on_host = [&](const Event& event) { return encloses(step.whole, event); };
    std::vector<const Event*> outermost;
    const Event* wait = &step.whole;
    double longest = 0;
    for (const Event& event : step.inner) {
      if (!is_on_host(event)) continue;
      const Index node = node_of(event);
      add(event, site_of(event).call, node, 2, call_.start);
      double own = milliseconds_of(event);
      for (; !outermost.empty() && encloses(event, *outermost.back()); outermost.pop_back())
        own -= milliseconds_of(*outermost.back());
      outermost.push_back(&event);
      if (node >= 0) own_times_[node] += own;
      if (own > longest) std::tie(wait, longest) = std::pair(&event, own);
    }
    double explained = 0;
    for (const Event* event : outermost) explained += milliseconds_of(*event);

    std::optional<uint64_t> origin;
    double on_device = 0;
    for (const Event& event : step.inner) {
      if (is_on_host(event)) continue;
      if (!origin) origin = event.start - (wait->start - call_.start);
      const Index node = node_of(event);
      add(event, site_of(event).call, node, 3, *origin);
      if (node >= 0) own_times_[node] += milliseconds_of(event);
      on_device += milliseconds_of(event);
    }
    if (wait == &step.whole) return explained + on_device;
    if (const Index node = node_of(*wait); node >= 0) own_times_[node] -= on_device;
    return explained;
  }

  /// `origin` is when the call began, on the event's clock.
  void add(const Event& event, const std::string& name, Index node, int64_t depth,
           uint64_t origin) {
    run_.spans.push_back({node < 0 ? name : graph_.graph.nodes[node].name, node, depth,
                          milliseconds_between(origin, event.start), milliseconds_of(event)});
    if (node < 0 || !event.note) return;
    Measurement& measured = graph_.measurements[node];
    const etdump::Note& note = *event.note;
    if (!note.engine.empty()) {
      measured.engine = note.engine;
      measured.kernel = note.kernel;
      measured.flops = note.flops;
      measured.bytes = note.bytes;
    }
    measured.error = std::max(measured.error, note.error);
    measured.is_first_wrong |= note.is_first_wrong;
  }

  InspectedGraph& graph_;
  const Event& call_;
  Run run_;
  std::map<Index, double> own_times_;
};

}  // namespace

void add_times(InspectedGraph& graph, const RecordedCall& call, std::span<const Index> nodes) {
  CallTimer timer(graph, call.whole);
  for (size_t k = 0; k < call.steps.size(); ++k) timer.add_step(call.steps[k], nodes[k]);
  timer.finish();
}

}  // namespace taper::inspect

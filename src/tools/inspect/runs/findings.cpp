#include "tools/inspect/runs/findings.h"

#include <algorithm>

#include "tools/inspect/runs/fit.h"

namespace taper::inspect {

void add_findings(InspectedGraph& graph, std::span<const RecordedCall* const> calls) {
  const auto add = [&](const etdump::Event& event, Index node) {
    if (!event.note) return;
    Measurement& measured = graph.measurements[node];
    measured.error = std::max(measured.error, event.note->error);
    measured.is_first_wrong |= event.note->is_first_wrong;
  };
  Placer placer(graph.graph);
  for (const RecordedCall* call : calls) {
    if (call->purpose == RecordedCall::Run) continue;
    const std::optional<etdump::Note>& note = call->whole.note;
    if (note && note->verdict && (!graph.verdict || graph.verdict->is_right))
      graph.verdict = note->verdict;
    for (size_t k = 0; const Index node : placer.nodes_of(*call)) {
      const Step& step = call->steps[k++];
      if (node < 0) continue;
      add(step.whole, node);
      for (const etdump::Event& event : step.inner) add(event, placer.node_of(event, node));
    }
  }
}

}  // namespace taper::inspect

#include "tools/inspect/runs/event_origins.h"

#include <algorithm>
#include <array>

#include "tools/listing/common_origin.h"
#include "tools/listing/spelling.h"

namespace taper::inspect {
namespace {

using listing::Graph;
using listing::Index;

// Convolutions and matmuls are one kind, since XNNPACK may run a convolution as a GEMM.
constexpr std::array kGemmCalls = {"convolution", "linear", "addmm", "mm", "bmm"};
constexpr std::array kGemmKernels = {"Convolution", "Deconvolution", "Fully Connected",
                                     "Dynamic Fully Connected", "Batch Matrix Multiply"};

/// For each of the calls, how many of the first ones it is known to come after.
std::vector<int64_t> count_forerunners(const Graph& graph, std::span<const Index> calls) {
  // For each node from the first call on, the calls that it is or depends on.
  std::vector<std::vector<bool>> ancestry;
  std::vector<int64_t> counts;
  for (Index node = calls.front(); node <= calls.back(); ++node) {
    std::vector<bool> own(calls.size());
    for (const listing::Edge& operand : graph.nodes[node].operands) {
      if (operand.node < calls.front()) continue;
      const std::vector<bool>& inherited = ancestry[operand.node - calls.front()];
      for (size_t k = 0; k < counts.size(); ++k) own[k] = own[k] || inherited[k];
    }
    if (node == calls[counts.size()]) {
      counts.push_back(std::find(own.begin(), own.end(), false) - own.begin());
      own[counts.size() - 1] = true;
    }
    ancestry.push_back(std::move(own));
  }
  return counts;
}

/// Cuts the calls wherever all that follow depend on all that precede. Within such a stage they
/// may have run in any order.
void align(Graph& graph, std::span<const Index> calls, std::span<const Index> kernels) {
  const std::vector<int64_t> forerunners = count_forerunners(graph, calls);
  int64_t end = std::ssize(calls);
  for (int64_t first = end - 1, fewest = end; first >= 0; --first) {
    fewest = std::min(fewest, forerunners[first]);
    if (fewest < first) continue;
    const Origins origins = listing::common_origin(graph, calls.subspan(first, end - first));
    for (; end > first; --end) graph.nodes[kernels[end - 1]].origins = origins;
  }
}

}  // namespace

bool is_gemm(const listing::Node& call) {
  return std::ranges::count(kGemmCalls, listing::base_name(call.op)) > 0;
}

bool is_gemm_kernel(std::string_view event) {
  return std::ranges::any_of(kGemmKernels, [&](auto name) { return event.starts_with(name); });
}

void give_origins(Graph& graph, Index delegate, std::span<const Index> calls,
                  std::span<const Index> events) {
  const Origins shared = graph.nodes[delegate].origins.size() == 1
                             ? listing::common_origin(graph, std::span(&delegate, 1))
                             : Origins();
  std::vector<Index> kernels;
  for (const Index event : events) {
    listing::Node& node = graph.nodes[event];
    node.origins = shared;
    if (is_gemm_kernel(node.op)) kernels.push_back(event);
  }
  std::vector<Index> gemms;
  for (const Index call : calls) {
    if (is_gemm(graph.nodes[call])) gemms.push_back(call);
  }
  if (!gemms.empty() && gemms.size() == kernels.size()) align(graph, gemms, kernels);
}

}  // namespace taper::inspect

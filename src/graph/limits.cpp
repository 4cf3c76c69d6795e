#include "graph/limits.h"

#include <algorithm>

#include "base/check.h"
#include "graph/work.h"

namespace taper {
namespace {

constexpr int64_t kMostCalls = 1'000'000;
constexpr int64_t kMostNodes = 4'000'000;
constexpr int64_t kDeepestNesting = 16;
/// Passes walk such chains, some by recursion.
constexpr int64_t kMostViewsInARow = 4096;
constexpr double kMostMultiplyAdds = 1e14;
/// The reference kernels compute constants, while a program is loaded or prepared.
constexpr double kMostConstantMultiplyAdds = 1e11;

}  // namespace

void require_few_calls(int64_t count) {
  if (count > kMostCalls)
    unsupported("it has {} operator calls or results, and the limit is {}", count, kMostCalls);
}

void require_few_nodes(int64_t count) {
  if (count > kMostNodes) unsupported("the graph passes the limit of {} nodes", kMostNodes);
}

void require_shallow(int64_t depth) {
  if (depth > kDeepestNesting)
    unsupported("branches and loops nest more than {} deep", kDeepestNesting);
}

void require_feasible(const Graph& graph, const Node& node) {
  using namespace prim;
  if (node.view_depth > kMostViewsInARow)
    unsupported("a tensor passes the limit of {} views in a row", kMostViewsInARow);
  const auto has_fixed_shape = [&](NodeId id) { return is_fixed(graph[id].type.shape); };
  if (!node.op.is<MatMul, Convolution, TransposedConvolution, Attention, Pool>() ||
      !is_fixed(node.type.shape) || !std::ranges::all_of(node.operands, has_fixed_shape))
    return;
  double operations = multiply_adds(graph, node);
  if (const auto* pool = node.op.as<Pool>()) {
    operations = static_cast<double>(element_count(node.type.shape).value());
    for (const Window& window : pool->windows) operations *= static_cast<double>(window.size);
  }
  if (const double limit = node.is_constant ? kMostConstantMultiplyAdds : kMostMultiplyAdds;
      operations > limit) {
    unsupported("one {}{} would take {:.1e} steps, and the limit is {:.0e}",
                node.is_constant ? "constant " : "", node.op.name(), operations, limit);
  }
}

}  // namespace taper

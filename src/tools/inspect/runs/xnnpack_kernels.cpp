#include "tools/inspect/runs/xnnpack_kernels.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "listing/spelling.h"
#include "tools/inspect/runs/fit.h"

namespace taper::inspect {
namespace {

using listing::Graph;
using listing::Index;

/// Names, each between bars.
struct Family {
  /// The payload's nodes, and the operators of a record that always become exactly one of them.
  std::string_view calls;
  std::string_view kernels;
};

constexpr std::array kFamilies = {
    // Convolutions and matmuls are one family, since XNNPACK may run a convolution as a GEMM.
    Family{"|Conv2d|DepthwiseConv2d|ConvTranspose2d|FullyConnected|BatchMatrixMultiply"
           "|convolution|linear|addmm|mm|bmm|",
           "|Convolution|Deconvolution|Fully Connected|Dynamic Fully Connected"
           "|Batch Matrix Multiply|"},
    Family{
        "|Add|Subtract|Multiply|Div|Minimum|Maximum|PReLU|add|sub|mul|div|minimum|maximum|prelu|",
        "|Binary Elementwise|Add|Subtract|Multiply|Divide|Minimum|Maximum|PReLU|"},
    Family{"|Abs|ApproxGelu|Ceiling|Clamp|Convert|Cos|ELU|Exp|Floor|Gelu|Hardswish|LeakyReLU|Log"
           "|Negate|ReciprocalSquareRoot|Sigmoid|Sin|Square|SquareRoot|Tanh|",
           "|Unary Elementwise|Abs|ApproxGELU|Ceiling|Clamp|Convert|Cosine|ELU|Exp|Floor|GELU"
           "|HardSwish|LeakyReLU|Log|Negate|Reciprocal Square Root|Sigmoid|Sine|Square|Square "
           "Root|TanH|"},
    Family{"|Softmax|_softmax|", "|Softmax|"},
    Family{"|MaxPooling2d|max_pool2d|max_pool2d_with_indices|", "|Max Pooling|"},
    Family{"|AvgPooling2d|avg_pool2d|", "|Average Pooling|"},
    Family{"|GlobalAvgPooling2d|mean|", "|Mean|Global Average Pooling|"},
    Family{"|StaticResizeBilinear2D|upsample_bilinear2d|", "|Resize Bilinear|"},
    Family{"|StaticTranspose|", "|Transpose|"},
    Family{"|StaticSlice|", "|Slice|"},
    Family{"|StaticConstantPad|", "|Constant Pad|"},
    Family{"|StaticReshape|", "|Static Reshape|Static Expand Dims|Fuse Dims|Split Dims|"},
    Family{"|Copy|Concatenate2|Concatenate3|Concatenate4|Concatenate5|", "|Copy|"}};

/// Null if none has the name.
const Family* family_with(std::string_view Family::* names, std::string_view name) {
  const std::string wanted = fmt::format("|{}|", name);
  const auto* found = std::ranges::find_if(kFamilies, [&](const Family& family) {
    return (family.*names).find(wanted) != std::string_view::npos;
  });
  return found == kFamilies.end() ? nullptr : found;
}

const Family* kernel_family(const listing::Node& call) {
  return family_with(&Family::calls, called_by(call));
}

/// XNNPACK's are like "Fully Connected (NC, F32) GEMM #1". Ours name the payload's node.
const Family* kernel_family(const etdump::Event& event) {
  if (event.note) return family_with(&Family::calls, listing::base_name(event.note->op));
  const std::string_view name = event.debug_name;
  return family_with(&Family::kernels, name.substr(0, std::min(name.find(" ("), name.find(" #"))));
}

/// For each of the calls, how many of the first ones it is known to come after.
std::vector<int64_t> count_forerunners(const Graph& graph, std::span<const Index> calls) {
  // For each node from the first call on, the calls that it is or depends on.
  std::vector<std::vector<bool>> ancestry;
  std::vector<int64_t> counts;
  for (Index node = calls.front(); node <= calls.back(); ++node) {
    std::vector<bool> own(calls.size());
    for (const listing::Edge& operand : graph.nodes[node].operands) {
      if (operand.node < calls.front() || operand.node >= node) continue;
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

/// For each of the calls, those that may have run in its turn. They are cut into such stages
/// wherever all that follow depend on all that precede.
std::vector<std::span<const Index>> stages_of(const Graph& graph, std::span<const Index> calls) {
  const std::vector<int64_t> forerunners = count_forerunners(graph, calls);
  std::vector<std::span<const Index>> stages(calls.size());
  int64_t end = std::ssize(calls);
  for (int64_t first = end - 1, fewest = end; first >= 0; --first) {
    fewest = std::min(fewest, forerunners[first]);
    if (fewest < first) continue;
    std::fill(stages.begin() + first, stages.begin() + end, calls.subspan(first, end - first));
    end = first;
  }
  return stages;
}

}  // namespace

bool is_gemm(const listing::Node& call) { return kernel_family(call) == kFamilies.data(); }
bool is_gemm_kernel(const etdump::Event& event) { return kernel_family(event) == kFamilies.data(); }

std::vector<std::vector<Index>> match_kernels(const Graph& graph, std::span<const Index> calls,
                                              std::span<const etdump::Event> events) {
  const bool is_in_order = !graph.is_record || graph.program_hash != 0;
  // Counting anew after each GEMM keeps one rewrite from spoiling a whole family.
  const bool is_cut = is_in_order && std::ranges::count_if(calls, [&](Index call) {
                                       return is_gemm(graph.nodes[call]);
                                     }) == std::ranges::count_if(events, is_gemm_kernel);
  struct Peers {
    std::vector<Index> calls;
    std::vector<size_t> events;
  };
  std::map<std::pair<int64_t, const Family*>, Peers> groups;
  const auto peers_of = [&](const auto& item, int64_t& gemms) -> Peers& {
    const Family* family = kernel_family(item);
    if (is_cut && family == kFamilies.data()) ++gemms;
    return groups[{gemms, family}];
  };
  for (int64_t gemms = 0; const Index call : calls)
    peers_of(graph.nodes[call], gemms).calls.push_back(call);
  for (int64_t gemms = 0; const etdump::Event& event : events)
    peers_of(event, gemms).events.push_back(&event - events.data());

  std::vector<std::vector<Index>> matches(events.size());
  for (const auto& [key, peers] : groups) {
    if (key.second == nullptr || peers.calls.size() != peers.events.size()) continue;
    if (is_in_order) {
      for (size_t k = 0; const size_t event : peers.events) matches[event] = {peers.calls[k++]};
    } else {
      for (size_t k = 0; const std::span<const Index> stage : stages_of(graph, peers.calls))
        matches[peers.events[k++]].assign(stage.begin(), stage.end());
    }
  }
  return matches;
}

}  // namespace taper::inspect

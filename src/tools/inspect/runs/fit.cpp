#include "tools/inspect/runs/fit.h"

#include <algorithm>
#include <list>
#include <set>

#include "base/check.h"
#include "formats/vulkan.h"
#include "formats/xnnpack.h"
#include "listing/spelling.h"
#include "tools/inspect/runs/xnnpack_kernels.h"

namespace taper::inspect {
namespace {

using listing::Graph;
using listing::Index;
using listing::Node;

constexpr double kMostRewrittenShare = 0.1;
constexpr std::string_view kView = "view_copy";

/// What an operator is called both in a record and in the program that is made from it.
std::string_view family_of(std::string_view name) {
  if (name.ends_with('_')) name.remove_suffix(1);
  return name == "et_view" ? kView : name;
}

std::string_view metadata_of(const Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.metadata, name, &listing::Field::name);
  return found == node.metadata.end() ? std::string_view() : found->text;
}

/// A node's debug handle. In a record, calls that were decomposed from one have the same.
std::string_view handle_of(const Node& node) { return metadata_of(node, "debug_handle"); }

std::string_view family_of(const Node& node) { return family_of(called_by(node)); }

/// Of the kernels that ExecuTorch leaves unnamed, views are the commonest.
std::string_view family_of(const Step& step) {
  const std::string_view kernel = step.kernel;
  return kernel.empty() ? kView : family_of(kernel.substr(0, kernel.find('.')));
}

/// The backend that ExecuTorch's events within the step show it to be, or "".
std::string_view backend_of(const Step& step) {
  for (const etdump::Event& event : step.inner) {
    if (event.note) continue;
    if (event.debug_name.starts_with("ETVK_")) return vk::kBackend;
    if (event.debug_name.ends_with(") #1") || is_gemm_kernel(event)) return xnn::kBackend;
  }
  return "";
}

/// Only fixed shapes are spelled alike everywhere.
bool can_give(const Node& node, const std::optional<etdump::Note>& note) {
  const auto is_fixed = [](std::string_view type) {
    const size_t shape = type.find('[');
    return shape != std::string_view::npos &&
           type.find_first_not_of("[0123456789, ]", shape) == std::string_view::npos;
  };
  if (!note || !is_fixed(note->result) || node.results.empty()) return true;
  return !is_fixed(node.results[0].type) || node.results[0].type == note->result;
}

std::string describe(std::string_view op, const std::string& result) {
  return result.empty() ? std::string(op) : fmt::format("{} giving {}", op, result);
}

std::string describe(const Node& node, const std::optional<etdump::Note>& note) {
  return describe(node.op, note && !node.results.empty() ? node.results[0].type : "");
}

class Trial {
 public:
  Trial(const RecordedCall& call, const Graph& graph)
      : graph_(graph),
        is_record_(graph.is_record),
        has_control_(std::ranges::count(graph.nodes, Node::Control, &Node::kind) > 0) {
    for (Index k = 0; k < std::ssize(graph.nodes); ++k) {
      const Node& node = graph.nodes[k];
      if (node.kind != Node::Call) continue;
      if (is_record_) unplaced_[{handle_of(node), family_of(node)}].push_back(k);
      if (node.parent >= 0) gemms_[node.parent] += is_gemm(node) ? 1 : 0;
    }
    for (const Step& step : call.steps) {
      const auto [placed, is_first_pass] = placed_.try_emplace(step.whole.instruction);
      if (is_first_pass) placed->second = step.whole.instruction < 0 ? -1 : place(step);
      if (doubt_.empty()) count_gemms(step, placed->second);
      nodes_.push_back(placed->second);
      for (const etdump::Event& event : step.inner) check_inner(event);
    }
    if (!call.steps.empty() && !has_control_) check_all_ran();
  }

  bool is_acceptable() const {
    return is_record_ ? disagreement() <= kMostRewrittenShare : objected_.empty();
  }
  double disagreement() const {
    return static_cast<double>(objected_.size()) /
           static_cast<double>(std::max<size_t>(seen_.size(), 1));
  }
  const std::vector<Index>& nodes() const { return nodes_; }
  const std::string& doubt() const { return doubt_; }

 private:
  bool can_be(const Node& node, const Step& step) const {
    if ((node.kind == Node::Delegate) != (step.kind() == Node::Delegate)) return false;
    if (!can_give(node, step.whole.note)) return false;
    if (node.op == xnn::kBackend || node.op == vk::kBackend)
      return backend_of(step).empty() || backend_of(step) == node.op;
    // ExecuTorch names neither its own primitives nor custom operators.
    if (step.kernel.empty())
      return is_record_ || (node.kind == Node::Control) == (step.kind() == Node::Control);
    if (!is_record_) return etdump::kernel_name(node.op) == step.kernel;
    return family_of(node) == family_of(step);
  }

  /// Of the calls that were decomposed from the same one as `listed`, the next that suits the step.
  Index choose_sibling(Index listed, const Step& step) {
    const Node& node = graph_.nodes[listed];
    if (node.kind != Node::Call || (step.kernel.empty() && node.instruction >= 0)) return listed;
    std::list<Index>& siblings = unplaced_[{handle_of(node), family_of(step)}];
    const auto next =
        std::ranges::find_if(siblings, [&](Index k) { return can_be(graph_.nodes[k], step); });
    if (next == siblings.end()) return listed;
    const Index chosen = *next;
    // The last also takes any further instructions that were made from it.
    if (siblings.size() > 1) siblings.erase(next);
    return chosen;
  }

  Index place(const Step& step) {
    const int64_t instruction = step.whole.instruction;
    seen_.insert({instruction});
    std::string_view op = step.kernel.empty() ? backend_of(step) : step.kernel;
    if (op.empty()) op = step.whole.name;
    const std::string ran = describe(op, step.whole.note ? step.whole.note->result : "");
    const auto site = graph_.sites.find({instruction});
    if (site == graph_.sites.end()) {
      // A record leaves out bodies, sums of sizes, and the fills and copies that set state.
      const bool is_major = step.kind() == Node::Delegate ||
                            (step.kernel.ends_with("out") && step.kernel != "zeros.out");
      if (!is_record_ || (is_major && !has_control_))
        object({instruction},
               fmt::format("its instruction {} is {}, and {} has no such instruction", instruction,
                           ran, graph_.name));
      return -1;
    }
    const Index node = is_record_ ? choose_sibling(site->second[0], step) : site->second[0];
    if (can_be(graph_.nodes[node], step)) return node;
    object({instruction},
           fmt::format("its instruction {} is {}, but that of {} is {}", instruction, ran,
                       graph_.name, describe(graph_.nodes[node], step.whole.note)));
    return -1;
  }

  /// A whole model may be one delegate, so that its instructions tell nothing. XNNPACK is free to
  /// rewrite its graph, so this only raises a doubt.
  void count_gemms(const Step& step, Index delegate) {
    // In a record, metadata marks a delegate that holds only some of its calls.
    if (backend_of(step) != xnn::kBackend || !gemms_.contains(delegate) ||
        (is_record_ && !graph_.nodes[delegate].metadata.empty()))
      return;
    const int64_t held = gemms_[delegate];
    const int64_t ran = std::ranges::count_if(step.inner, is_gemm_kernel);
    if (static_cast<double>(std::abs(ran - held)) <= kMostRewrittenShare * held) return;
    doubt_ =
        fmt::format("its instruction {} runs {} convolutions and matmuls, but that of {} holds {}",
                    step.whole.instruction, ran, graph_.name, held);
  }

  void check_inner(const etdump::Event& event) {
    if (!event.note) return;
    const listing::Site where = site_of(event);
    seen_.insert(where);
    const auto site = graph_.sites.find(where);
    const auto suits = [&](Index index) {
      const Node& node = graph_.nodes[index];
      // XNNPACK's values are channels last or quantized where those of ExecuTorch's record are not.
      const bool is_retyped = is_record_ && graph_.program_hash == 0 && node.parent >= 0 &&
                              graph_.nodes[node.parent].op == xnn::kBackend;
      return is_retyped || can_give(node, event.note);
    };
    if (site == graph_.sites.end() || std::ranges::any_of(site->second, suits)) return;
    object(where, fmt::format("call {} of its instruction {} gives {}, but that of {} is {}",
                              where.call, where.instruction, event.note->result, graph_.name,
                              describe(graph_.nodes[site->second[0]], event.note)));
  }

  void check_all_ran() {
    for (const auto& [site, nodes] : graph_.sites) {
      if (!site.call.empty() || !seen_.insert(site).second) continue;
      object(site, fmt::format("it has no instruction {}, which in {} is {}", site.instruction,
                               graph_.name, graph_.nodes[nodes[0]].op));
    }
  }

  void object(const listing::Site& site, std::string reason) {
    if (objected_.empty()) doubt_ = std::move(reason);
    objected_.insert(site);
  }

  const Graph& graph_;
  bool is_record_;
  bool has_control_;
  std::vector<Index> nodes_;
  std::string doubt_;
  std::set<listing::Site> seen_;
  std::set<listing::Site> objected_;
  std::map<Index, int64_t> gemms_;   ///< How many each delegate holds.
  std::map<int64_t, Index> placed_;  ///< By instruction.
  /// A record's calls, by handle and family.
  std::map<std::pair<std::string_view, std::string_view>, std::list<Index>> unplaced_;
};

}  // namespace

Fit find_fit(const RecordedCall& call, std::span<const Graph> graphs) {
  // ExecuTorch's dumps do not name the method. Of those that suit equally, forward is the
  // likeliest.
  const std::string likeliest = call.whole.note ? call.whole.note->method : "forward";
  const uint64_t hash = call.whole.note ? call.whole.note->program_hash : 0;
  std::vector<size_t> candidates;
  for (size_t k = 0; k < graphs.size(); ++k) {
    if (graphs[k].name == likeliest) {
      if (hash != 0 && hash == graphs[k].program_hash) return {k, ""};
      candidates.insert(candidates.begin(), k);
    } else if (!graphs[k].sites.empty()) {
      candidates.push_back(k);
    }
  }
  std::optional<Trial> best;
  size_t chosen = 0;
  for (const size_t k : candidates) {
    Trial trial(call, graphs[k]);
    if (best && trial.disagreement() >= best->disagreement()) continue;
    chosen = k;
    if (best.emplace(std::move(trial)).disagreement() == 0) break;
  }
  if (!best) {
    throw Error(ErrorKind::InvalidArgument, "there are no instructions to attach it to", "",
                "a record needs the debug handles that to_executorch gives it");
  }
  if (!best->is_acceptable()) {
    throw Error(ErrorKind::InvalidArgument, "it is from another program: " + best->doubt(), "",
                "inspect the file that was run, or the ETRecord that was written with it");
  }
  if (const uint64_t own = graphs[chosen].program_hash; hash != 0 && own != 0 && hash != own) {
    throw Error(ErrorKind::InvalidArgument,
                "it is from another build of this program, whose weights or options may differ", "",
                "record the dump again, or inspect the file that was run");
  }
  return {chosen, best->doubt()};
}

const std::vector<Index>& Placer::nodes_of(const RecordedCall& call) {
  if (latest_ != nullptr && are_alike(*latest_, call)) return nodes_;
  latest_ = &call;
  nodes_ = Trial(call, graph_).nodes();
  for (size_t k = 0; k < nodes_.size(); ++k) {
    if (nodes_[k] >= 0) continue;
    const auto spare = graph_.sites.find(spare_site_of(call.steps[k]));
    if (spare != graph_.sites.end()) nodes_[k] = spare->second[0];
  }
  return nodes_;
}

Index Placer::node_of(const etdump::Event& event, Index holder) const {
  const auto site = graph_.sites.find(site_of(event));
  return site == graph_.sites.end() ? holder : site->second[0];
}

std::string_view called_by(const Node& call) {
  const std::string_view kernel = metadata_of(call, "kernel");
  return listing::base_name(kernel.empty() ? call.op : kernel);
}

}  // namespace taper::inspect

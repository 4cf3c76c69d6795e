#include "tools/checker/decisions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "base/elements.h"
#include "graph/evaluate.h"

namespace taper::checker {
namespace {

/// Where rounding is as coarse as a quantization step, every element has a flip.
constexpr size_t kMostFlipsPerStep = 4096;
/// Elements of a sort that are this many places apart can change places in one flip.
constexpr int64_t kFarthestSwap = 16;
/// Each set of random signs parts two tied elements with a chance of a half.
constexpr int kSignSets = 8;

bool jumps(const Primitive& op) {
  using prim::Binary, prim::Unary;
  if (const auto* unary = op.as<Unary>()) {
    return unary->kind == Unary::Floor || unary->kind == Unary::Ceil ||
           unary->kind == Unary::Round || unary->kind == Unary::Trunc;
  }
  if (const auto* binary = op.as<Binary>()) {
    return binary->kind == Binary::FloorDiv || binary->kind == Binary::TruncDiv ||
           binary->kind == Binary::Mod || binary->kind == Binary::Fmod ||
           binary->kind == Binary::Atan2;
  }
  // Fused kernels hide the decisions that their definitions spell out.
  return op.is<prim::FakeQuantize>() || op.is_fused();
}

/// By step: whether its floats may differ between two right engines.
std::vector<bool> find_rounded(const Trace& trace) {
  std::vector<bool> is_rounded(trace.steps.size());
  for (StepId step = 0; step < std::ssize(trace.steps); ++step) {
    const Node& node = trace.node_of(step);
    if (!is_float(node.type.dtype) || node.is_constant) continue;
    const bool only_moves =
        node.op.is_view() || node.op.is<prim::Input, prim::Select, prim::Cast, prim::Clamp,
                                        prim::Concat, prim::Pad, prim::Update, prim::Gather>();
    is_rounded[step] =
        !only_moves || std::ranges::any_of(trace.operands_of(step),
                                           [&](StepId operand) { return is_rounded[operand]; });
  }
  return is_rounded;
}

/// The closest ties of a sort. Two elements may change places if all from the one to the other are
/// tied, also where the second was left out of a top k.
class SortFlips {
 public:
  SortFlips(const Trace& trace, StepId step, const prim::Sort& sort, double margin)
      : sort_(sort),
        operand_(trace.operand_values(step)[0]),
        keys_(widen<double>(operand_)),
        result_(widen<double>(trace.steps[step].value)),
        scale_(scale_of(operand_)),
        length_(operand_.shape()[sort.axis]),
        count_(sort.count.value()),
        inner_(product(std::span(operand_.shape()).subspan(sort.axis + 1))),
        margin_(margin) {
    for (row_ = 0; row_ * count_ < std::ssize(result_); ++row_) add_row();
  }

  /// By margin.
  const std::multimap<double, std::vector<Flip::Edit>>& closest() const { return closest_; }

 private:
  int64_t element(int64_t place, int64_t size) const {
    return ((((row_ / inner_) * size) + place) * inner_) + (row_ % inner_);
  }
  double key_of(double position) const { return keys_[element(std::llround(position), length_)]; }

  /// The positions that were chosen, and then the best of the others.
  std::vector<double> ranking() const {
    std::vector<double> order;
    std::vector<bool> is_chosen(length_);
    for (int64_t place = 0; place < count_; ++place)
      is_chosen[std::llround(order.emplace_back(result_[element(place, count_)]))] = true;
    for (int64_t position = 0; position < length_; ++position) {
      if (!is_chosen[position] && !std::isnan(keys_[element(position, length_)]))
        order.push_back(static_cast<double>(position));
    }
    const auto end = order.begin() + std::min(std::ssize(order), count_ + kFarthestSwap);
    std::ranges::partial_sort(order.begin() + count_, end, order.end(), {}, [&](double position) {
      return sort_.descending ? -key_of(position) : key_of(position);
    });
    order.erase(end, order.end());
    return order;
  }

  void add_row() {
    const std::vector<double> order = ranking();
    for (int64_t first = 0; first < count_; ++first) {
      double low = key_of(order[first]);
      double high = low;
      const int64_t end = std::min(std::ssize(order), first + kFarthestSwap + 1);
      for (int64_t second = first + 1; second < end; ++second) {
        const double key = key_of(order[second]);
        low = std::min(low, key);
        high = std::max(high, key);
        const double spread = (high - low) / scale_;
        if (std::isnan(key) || std::isnan(spread) || spread > margin_) break;
        if (low != 0 || high != 0) add_swap(order, first, second, spread);
      }
    }
  }

  /// Its edits include the places that must stay as they are for it to be right.
  void add_swap(const std::vector<double>& order, int64_t first, int64_t second, double spread) {
    std::vector<Flip::Edit> edits;
    const int64_t start = second < count_ ? first : std::max<int64_t>(count_ - kFarthestSwap, 0);
    for (int64_t place = start; place <= std::min(second, count_ - 1); ++place) {
      const int64_t heir = place == first ? second : place;
      edits.push_back(
          {element(place, count_), order[place], order[place == second ? first : heir]});
    }
    closest_.emplace(spread, std::move(edits));
    if (closest_.size() <= kMostFlipsPerStep) return;
    margin_ = closest_.rbegin()->first;
    closest_.erase(std::prev(closest_.end()));
  }

  const prim::Sort& sort_;
  Tensor operand_;
  std::vector<double> keys_;
  std::vector<double> result_;
  double scale_;
  int64_t length_;
  int64_t count_;
  int64_t inner_;
  double margin_;
  int64_t row_ = 0;
  std::multimap<double, std::vector<Flip::Edit>> closest_;
};

/// The position of an extreme is a top 1.
std::optional<prim::Sort> as_sort(const Primitive& op) {
  if (const auto* extreme = op.as<prim::ArgReduce>())
    return prim::Sort{prim::Sort::Stable, extreme->axis, extreme->largest, 1};
  return op.is<prim::Sort>() ? std::optional(*op.as<prim::Sort>()) : std::nullopt;
}

/// For a decision whose results do not depend on each other: those that change when one operand's
/// elements move up or down.
void add_shaken_flips(const Trace& trace, StepId step, size_t shaken, double margin,
                      std::vector<Flip>& flips) {
  const Node& node = trace.node_of(step);
  std::vector<Tensor> operands = trace.operand_values(step);
  const Tensor operand = operands[shaken];
  const double scale = scale_of(operand);
  const std::vector<double> result = widen<double>(trace.steps[step].value);
  // A remainder or an angle also moves a little where it does not jump.
  const double jump =
      node.op.is<prim::Binary>() ? 0.5 * std::min(scale_of(trace.steps[step].value), 1.0) : 0;
  const int sign_sets = node.op.is_elementwise() || node.op.is_quantization() ? 1 : kSignSets;
  std::set<std::pair<size_t, double>> seen;
  for (const double share : {1.0 / 512, 1.0 / 64, 1.0 / 8, 1.0}) {
    for (int set = 0; set < 2 * sign_sets && seen.size() < kMostFlipsPerStep; ++set) {
      std::mt19937 signs(set / 2);
      std::vector<double> values = widen<double>(operand);
      for (double& value : values) {
        const double direction = (signs() + set) % 2 == 0 ? 1 : -1;
        if (value != 0) value += direction * share * margin * scale;
      }
      operands[shaken] = narrow(values, operand.dtype(), operand.shape());
      const std::vector<double> other = widen<double>(evaluate(node, operands));
      for (size_t k = 0; k < other.size() && seen.size() < kMostFlipsPerStep; ++k) {
        if (std::abs(other[k] - result[k]) > jump && seen.emplace(k, other[k]).second)
          flips.push_back({step, share * margin, {{static_cast<int64_t>(k), result[k], other[k]}}});
      }
    }
  }
}

/// Shaking would change these everywhere, and not just at ties.
bool can_be_shaken(const Primitive& op) {
  return op != prim::Binary{prim::Binary::Equal} && op != prim::Binary{prim::Binary::NotEqual} &&
         !op.is<prim::Bitcast, prim::FakeQuantize>();
}

}  // namespace

bool is_decision(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto is_varying_float = [&](NodeId operand) {
    return !graph[operand].is_constant && is_float(graph[operand].type.dtype);
  };
  return !is_opaque(graph, id) && (!is_float(node.type.dtype) || jumps(node.op)) &&
         std::ranges::any_of(node.operands, is_varying_float);
}

bool is_decision(const Trace& trace, StepId step) {
  return is_decision(*trace.block_run_of(step).graph, trace.steps[step].id);
}

bool is_exact_decision(const Primitive& op) {
  const auto* binary = op.as<prim::Binary>();
  return binary != nullptr ? binary->compares()
                           : op.is<prim::Sort, prim::ArgReduce, prim::Unary, prim::Cast>();
}

std::optional<Tensor> Flip::applied_to(const Tensor& result) const {
  std::vector<double> values = widen<double>(result);
  for (const auto& [element, from, to] : edits) {
    if (values[element] != from) return std::nullopt;
    values[element] = to;
  }
  return narrow(values, result.dtype(), result.shape());
}

std::vector<Flip> find_flips(const Trace& trace, double margin, const IsSettled& is_settled) {
  const std::vector<bool> is_rounded = find_rounded(trace);
  std::vector<Flip> flips;
  for (StepId step = 0; step < std::ssize(trace.steps); ++step) {
    if (!is_decision(trace, step) || (is_settled && is_settled(trace, step))) continue;
    const Node& node = trace.node_of(step);
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const StepId operand = trace.block_run_of(step).steps[node.operands[k]];
      if (operand == kNoStep || !is_rounded[operand]) continue;
      if (const std::optional<prim::Sort> sort = as_sort(node.op)) {
        const SortFlips found(trace, step, *sort, margin);
        for (const auto& [spread, edits] : found.closest()) flips.push_back({step, spread, edits});
      } else if (can_be_shaken(node.op)) {
        add_shaken_flips(trace, step, k, margin, flips);
      }
    }
  }
  std::ranges::stable_sort(flips, {}, &Flip::margin);
  return flips;
}

}  // namespace taper::checker

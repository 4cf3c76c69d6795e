// Loss functions.
#include <numbers>

#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/layout.h"

namespace taper::aten::layer {
namespace {

// PyTorch's numbering.
enum Reduction : uint8_t { None, Mean, Sum };

Value total(Value x) { return reshape(sum(x, identity_order(x.rank())), {}); }

Value reduced(Value losses, int64_t reduction) {
  require(reduction >= None && reduction <= Sum, "the reduction {} is unknown", reduction);
  if (reduction == Mean) return reshape(mean(losses, identity_order(losses.rank())), {});
  return reduction == Sum ? total(losses) : losses;
}

/// x in the type that it has in arithmetic with `other`.
Value beside(Value x, Value other) { return cast(x, result_type({x, other})); }
Value error(Value x, Value target) { return beside(x, target) - beside(target, x); }
Value times(Value x, MaybeValue y) { return y ? beside(x, *y) * beside(*y, x) : x; }

Value huber(Value x, Value target, double delta) {
  const Value size = abs(error(x, target));
  return select(size < delta, square(size) * 0.5, (size - (delta / 2)) * delta);
}

int64_t class_axis(Value scores) { return scores.rank() == 1 ? 0 : 1; }

Value weigh_classes(Value x, MaybeValue weights) {
  return weights ? x * along_axis(*weights, class_axis(x), x.rank()) : x;
}

/// Class numbers, of which some are to be ignored.
class Labels {
 public:
  Labels(Value scores, Value target, const Size& ignored) : Labels(scores, target) {
    counts_ = ~equal(classes_, size_like(classes_, ignored));
    classes_ = only_where(counts_, classes_);
  }
  Labels(Value scores, Value target)
      : scores_(scores), classes_(cast(target, DType::Int64)), counts_(equal(classes_, classes_)) {}

  /// Zero for those that are ignored.
  Value counted(Value x) const { return only_where(counts_, x); }

  /// Of a tensor that is shaped like the scores, the element of each label.
  Value chosen(Value x) const {
    const int64_t axis = class_axis(x);
    const Value index = x.rank() == 1 ? reshape(classes_, {1}) : unsqueeze(classes_, axis);
    return counted(reshape(take_along(x, axis, index), classes_.shape()));
  }

  Value weight(MaybeValue weights) const {
    return counted(weights ? gather(*weights, 0, {classes_}) : scalar(scores_, 1));
  }

  /// A mean divides by the total weight of the labels.
  Value reduce(Value losses, MaybeValue weights, int64_t reduction) const {
    if (reduction == Mean) return total(losses) / total(weight(weights));
    return scores_.rank() == 1 ? total(losses) : reduced(losses, reduction);
  }

 private:
  Value scores_;
  Value classes_;
  Value counts_;
};

Values negative_log_likelihood(Value x, Value target, MaybeValue weights, int64_t reduction,
                               const Size& ignored) {
  const Labels labels(x, target, ignored);
  const Value weight = labels.weight(weights);
  return {labels.reduce(-labels.chosen(x) * weight, weights, reduction),
          reduction == None && x.rank() > 1 ? scalar(x, 0) : total(weight)};
}

Value cross_entropy(Value x, Value target, MaybeValue weights, int64_t reduction,
                    const Size& ignored, double smoothing) {
  const int64_t axis = class_axis(x);
  const Value surprise = weigh_classes(-softmax(prim::Softmax::Log, x, axis), weights);
  if (target.rank() == x.rank() && is_float(target.dtype())) {
    const Value share = smoothing / size_like(target, x.size(axis));
    const Value probabilities = smoothing > 0 ? (target * (1 - smoothing)) + share : target;
    return reduced(squeeze(sum(times(surprise, probabilities), {axis}), {axis}), reduction);
  }
  const Labels labels(x, target, ignored);
  Value losses = labels.chosen(surprise);
  if (smoothing > 0) {
    const Value uniform = labels.counted(squeeze(mean(surprise, {axis}), {axis}));
    losses = (losses * (1 - smoothing)) + (uniform * smoothing);
  }
  return labels.reduce(losses, weights, reduction);
}

Value multi_margin(Value x, Value target, double p, double margin, MaybeValue weights,
                   int64_t reduction) {
  const Value rows = with_rank(x, 2);
  const Value classes = reshape(target, {rows.size(0), 1});
  const Value shortfall = relu(margin - take_along(rows, 1, classes) + rows);
  const Value is_other = ~equal(iota_like(classes, rows.size(1)), classes);
  Value losses = mean(only_where(is_other, p == 1 ? shortfall : square(shortfall)), {1});
  if (weights) losses = losses * gather(*weights, 0, {classes});
  return reduced(reshape(losses, target.shape()), reduction);
}

Value binary_cross_entropy(Value x, Value target, MaybeValue weights, int64_t reduction) {
  const auto limited = [](Value logarithm) { return clamp(logarithm, -100, kInfinity); };
  const Value losses = ((target - 1) * limited(log1p(-x))) - (target * limited(log(x)));
  return reduced(times(losses, weights), reduction);
}

Value binary_cross_entropy_with_logits(Value x, Value target, MaybeValue weights,
                                       MaybeValue positive_weights, int64_t reduction) {
  const DType dtype = target.dtype();
  Value likelihood = log_sigmoid(x);
  if (positive_weights) likelihood = times(likelihood, times(*positive_weights - 1, target) + 1);
  const Value losses = error(times(1 - target, x), likelihood);
  return reduced(cast(times(losses, weights), dtype), reduction);
}

Value kl_divergence(Value x, Value target, int64_t reduction, bool log_target) {
  if (log_target) return reduced(times(exp(target), error(target, x)), reduction);
  const Value entropy = select(equal(target, scalar(target, 0)), target, target * log(target));
  return reduced(error(entropy, times(target, x)), reduction);
}

Value poisson(Value x, Value target, bool log_input, bool with_stirling, double epsilon,
              int64_t reduction) {
  std::tie(x, target) = std::pair(beside(x, target), beside(target, x));
  const Value losses = log_input ? exp(x) - (target * x) : x - (target * log(x + epsilon));
  if (!with_stirling) return reduced(losses, reduction);
  const Value stirling =
      (target * log(target)) - target + (log(target * (2 * std::numbers::pi)) * 0.5);
  return reduced(losses + only_where(target > 1, stirling), reduction);
}

Value hinge_embedding(Value x, Value target, double margin, int64_t reduction) {
  return reduced(
      only_where(~equal(target, 1), relu(margin - x)) + only_where(~equal(target, -1), x),
      reduction);
}

Value cosine_embedding(Value a, Value b, Value target, double margin, int64_t reduction) {
  const auto dot = [](Value x, Value y) { return squeeze(sum(times(x, y), {-1}), {-1}); };
  const Value cosine = dot(a, b) / sqrt(times(dot(a, a) + 1e-12, dot(b, b) + 1e-12));
  return reduced(only_where(equal(target, 1), 1 - cosine) +
                     only_where(equal(target, -1), relu(cosine - margin)),
                 reduction);
}

Value triplet_margin(Value anchor, Value positive, Value negative, double margin, double p,
                     double epsilon, bool swap, int64_t reduction) {
  const auto distance = [&](Value a, Value b) {
    return squeeze(p_norm(error(a, b) + epsilon, p, {-1}), {-1});
  };
  Value far = distance(anchor, negative);
  if (swap) far = minimum(far, distance(positive, negative));
  return reduced(relu(distance(anchor, positive) + margin - far), reduction);
}

}  // namespace

void add_loss_rules(Rules& rules) {
  rules.add("mse_loss", [](Value x, Value target, int64_t reduction) {
    return reduced(square(error(x, target)), reduction);
  });
  rules.add("l1_loss", [](Value x, Value target, int64_t reduction) {
    return reduced(abs(error(x, target)), reduction);
  });
  rules.add("huber_loss", [](Value x, Value target, int64_t reduction, double delta) {
    return reduced(huber(x, target, delta), reduction);
  });
  rules.add("smooth_l1_loss", [](Value x, Value target, int64_t reduction, double beta) {
    return reduced(beta == 0 ? abs(error(x, target)) : huber(x, target, beta) / beta, reduction);
  });

  rules.add("nll_loss_forward nll_loss2d_forward", negative_log_likelihood);
  rules.add("nll_loss nll_loss2d nll_loss_nd",
            [](Value x, Value target, MaybeValue weights, int64_t reduction, const Size& ignored) {
              return negative_log_likelihood(x, target, weights, reduction, ignored)[0];
            });
  rules.add("cross_entropy_loss", cross_entropy);
  rules.add("binary_cross_entropy", binary_cross_entropy);
  rules.add("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits);
  rules.add("kl_div", kl_divergence);
  rules.add("poisson_nll_loss", poisson);

  rules.add("soft_margin_loss", [](Value x, Value target, int64_t reduction) {
    return reduced(log1p(exp(-x * cast(target, x.dtype()))), reduction);
  });
  rules.add("margin_ranking_loss",
            [](Value a, Value b, Value target, double margin, int64_t reduction) {
              return reduced(relu(margin - times(error(a, b), target)), reduction);
            });
  rules.add("multi_margin_loss", multi_margin);
  rules.add("hinge_embedding_loss", hinge_embedding);
  rules.add("cosine_embedding_loss", cosine_embedding);
  rules.add("triplet_margin_loss", triplet_margin);
}

}  // namespace taper::aten::layer

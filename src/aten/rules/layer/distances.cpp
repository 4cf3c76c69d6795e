// Distances between vectors, and limits on their norms.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/layout.h"
#include "graph/control.h"

namespace taper::aten::layer {
namespace {

Value difference(Value a, Value b) {
  const DType dtype = result_type({a, b});
  return cast(a, dtype) - cast(b, dtype);
}

/// |a|^2 + |b|^2 - 2 a.b is one matmul, but loses digits for points that are close.
Value euclidean_by_matmul(Value a, Value b) {
  b = transpose(b, -2, -1);
  return sqrt(relu(sum(square(a), {-1}) + sum(square(b), {-2}) - (torch_matmul(a, b) * 2)));
}

Value all_distances(Value a, Value b, double p, std::optional<int64_t> mode) {
  constexpr int64_t kAlwaysByMatmul = 1;
  constexpr int64_t kNeverByMatmul = 2;
  const auto directly = [&] {
    return Values{squeeze(p_norm(unsqueeze(a, -2) - unsqueeze(b, -3), p, {-1}), {-1})};
  };
  if (p != 2 || mode == kNeverByMatmul) return directly()[0];
  if (mode == kAlwaysByMatmul) return euclidean_by_matmul(a, b);
  // The two ways round differently, so the choice is PyTorch's.
  const Value is_large = integer(a.builder(), min(max(a.size(-2), b.size(-2)), 26)) > 25;
  return branch(is_large, [&] { return Values{euclidean_by_matmul(a, b)}; }, directly)[0];
}

/// The distances between rows i < j, ordered by i and then by j.
Value distances_within(Value x, double p) {
  const Size count = x.size(0);
  const Value pair = cast(iota(x.builder(), floor_div(count * (count - 1), 2)), DType::Float64);
  const Value n = size_like(pair, count);
  // Row i starts at pair i (2n - i - 1) / 2. Solving that for the middle of a pair is safe to
  // round.
  const Value i = floor(n - 0.5 - sqrt(square(n - 0.5) - (pair * 2) - 1));
  const Value j = pair - (i * ((n * 2) - i - 1) / 2) + i + 1;
  const auto rows = [&](Value index) { return gather(x, 0, {cast(index, DType::Int64)}); };
  return squeeze(p_norm(rows(i) - rows(j), p, {1}), {1});
}

Value cosine_similarity(Value a, Value b, int64_t dim, double epsilon) {
  const DType dtype = result_type({a, b});
  Values units = broadcast({cast(a, dtype), cast(b, dtype)});
  for (Value& x : units) x = x / clamp(p_norm(x, 2, {dim}), epsilon, kInfinity);
  return squeeze(sum(units[0] * units[1], {dim}), {dim});
}

Value pairwise_distance(Value a, Value b, double p, double epsilon, bool keepdim) {
  const Value apart = difference(a, b);
  const Value norm = p_norm(cast(apart, float_type(apart.dtype())) + epsilon, p, {-1});
  return keepdim ? norm : squeeze(norm, {-1});
}

/// Scales down each slice along `dim` whose norm is above the limit.
Value renorm(Value x, double p, int64_t dim, double limit) {
  Dims others = identity_order(x.rank());
  std::erase(others, wrap_axis(dim, x.rank()));
  const Value norm = p_norm(x, p, others);
  return select(norm > limit, x * (limit / (norm + 1e-7)), x);
}

}  // namespace

void add_distance_rules(Rules& rules) {
  rules.add("cdist _cdist_forward", all_distances);
  rules.add("_euclidean_dist", euclidean_by_matmul);
  rules.add("pdist _pdist_forward", distances_within);
  rules.add("cosine_similarity", cosine_similarity);
  rules.add("pairwise_distance", pairwise_distance);
  rules.add("dist", [](Value a, Value b, double p) {
    return reshape(p_norm(flatten(difference(a, b), 0, -1), p, {0}), {});
  });
  rules.add("renorm", renorm);
  rules.add("embedding_renorm", [](Value table, Value indices, double limit, double p) {
    indices = cast(flatten(indices, 0, -1), DType::Int64);
    return put(table, 0, {indices}, renorm(gather(table, 0, {indices}), p, 0, limit));
  });
}

}  // namespace taper::aten::layer

// Graphs on which every engine is compared with the reference.
#pragma once

#include "support/support.h"

namespace taper::test {

constexpr double kTolerance = 2e-6;
/// Sums have a variance of about 1, and a few hundred roundings of 6e-8 each stay below this.
constexpr double kSumTolerance = 1e-5;

Values random_matmul(Case& c);
Values random_batched_matmul(Case& c);
Values random_convolution(Case& c);
Values random_pointwise_convolution(Case& c);
Values random_depthwise_convolution(Case& c);
/// Groups that divide a vector.
Values random_small_groups(Case& c);
/// A plain convolution, and then a depthwise or grouped one.
Values random_inverted_block(Case& c);
/// Layers, concatenations and channel shuffles that share their operands at random.
Values random_concatenations(Case& c);
Values random_transposed_convolution(Case& c);
Values random_attention(Case& c);

Values random_weight_only_matmul(Case& c);
/// Layers on one input, each quantized in a way of its own.
Values random_weight_only_siblings(Case& c);
Values random_dynamic_int8_matmul(Case& c);
Values random_int8_matmul(Case& c);
Values random_int8_convolution(Case& c);
Values random_weight_only_convolution(Case& c);
Values random_int8_pool_and_sum(Case& c);
Values random_conversions(Case& c);
Values random_quantized_lookup(Case& c);

Values random_pool(Case& c);
Values random_resize(Case& c);
Values random_softmax(Case& c);
Values random_norm(Case& c);
Values random_reduction(Case& c);
Values random_arg_reduce_and_cumsum(Case& c);
Values random_movement(Case& c);
Values random_indexing(Case& c);

/// Norms of rows and images whose elements are all equal, so that the results are their shifts.
Values flat_norms(Case& c);
/// Norms of rows whose mean is 10,000 times their deviation.
Values offset_norms(Case& c);
/// Sums of hundreds of thousands of terms, which are equal so that their roundings never cancel.
Values long_sums(Case& c);

Values random_elementwise_chain(Case& c);
Values special_values(Case& c);

/// Scaled so that a sum of `k_size` products has a variance of 1.
Value factor(Case& c, const Dims& shape, int64_t k_size, bool is_constant);
/// A convolution with constant weights.
Value convolution_layer(Case& c, Value x, const prim::Convolution& op, int64_t outputs);
/// Adds a residual, an activation, both in either order, or nothing.
Value with_random_epilogue(Case& c, Value x);
/// Every 1/512 from -90 to 90, small powers of two, and the special values.
std::vector<float> sample_points();

}  // namespace taper::test

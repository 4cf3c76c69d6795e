// Finding positions, and writing to them, for several families of rules.
#pragma once

#include "aten/rules/tensor/axes.h"

namespace taper::aten::tensor {

/// A dtype argument that defaults to int64. The signatures give that default by its number.
struct IndexDType {
  DType dtype = DType::Int64;
};
IndexDType unpack(Builder& builder, const Argument& argument, As<IndexDType> type);

/// Throws unless it is int32 or int64.
Value as_index(Value index);
/// Converts the updates to the dtype of x, and broadcasts them to the elements that they address.
Value scatter(const prim::Scatter& op, Value x, const Values& indices, Value updates);
/// The sum of the weights in each of `count` bins, where a vector gives the bin of each weight.
Value tally(Value bins, const Size& count, Value weights);

/// The flat positions of the elements that are not zero, followed by zeros: one for each element.
Value nonzero_positions_padded(Value x);
/// The same without the padding, so that their number depends on data.
Value nonzero_positions(Value x);
/// Turns flat positions into a tensor of coordinates for each axis.
Values unravel(Value positions, const Shape& shape);
inline Values nonzero_coordinates(Value x) { return unravel(nonzero_positions(x), x.shape()); }

/// Binary searches along the last axis of `sequence`, for the first element that does not precede
/// the goal. There is a search for each element of `shape`, whose leading axes are those of the
/// sequence unless that is a vector. `precedes` takes one candidate for each search.
Value partition_point(Value sequence, const Shape& shape,
                      const std::function<Value(Value candidates)>& precedes);

}  // namespace taper::aten::tensor

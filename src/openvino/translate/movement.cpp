#include "openvino/translate/layers.h"

namespace taper::openvino {
namespace {

/// OpenVINO cannot tell that a size is fixed if it comes of dynamic sizes. A convolution needs
/// to know its channels and its filter.
Port with_fixed_sizes_shown(const Site& site, Port result) {
  const Shape& shape = site.node.type.shape;
  for (const NodeId operand : site.node.operands) {
    for (size_t axis = 0; const Size& size : site.graph[operand].type.shape) {
      if (shape[axis++].is_fixed() && !size.is_fixed()) return site.reshape(result, shape);
    }
  }
  return result;
}

}  // namespace

Port layers_of(const prim::Iota& op, const Site& site) {
  return site.add({"Range", 4, {{"output_type", DType::Int64}}},
                  {site.sizes.scalar(0), site.sizes.scalar(op.length), site.sizes.scalar(1)});
}

Port layers_of(const prim::SizeValue& op, const Site& site) { return site.sizes.scalar(op.size); }

Port layers_of(const prim::Reshape& op, const Site& site) {
  return site.reshape(site.in(0), op.shape);
}

Port layers_of(const prim::Permute& op, const Site& site) {
  return site.add({"Transpose"}, {site.in(0), site.network.integers(op.order)});
}

Port layers_of(const prim::Expand& op, const Site& site) {
  return site.add({"Broadcast", 3, {{"mode", "numpy"}}}, {site.in(0), site.sizes.vector(op.shape)});
}

Port layers_of(const prim::Slice& op, const Site& site) {
  const Size end = op.start + ((op.length - 1) * op.step) + (op.step > 0 ? 1 : -1);
  // Going backwards it may be -1, which means the last element, unless it counts from the end.
  const Size stop = op.step > 0 ? max(end, 0) : end - site.operand(0).type.shape[op.axis];
  const Port part =
      site.add({"Slice", 8}, {site.in(0), site.sizes.vector({op.start}), site.sizes.vector({stop}),
                              site.network.integers({op.step}), site.network.integers({op.axis})});
  if (op.length.is_fixed() && !op.start.is_fixed()) return site.reshape(part, site.node.type.shape);
  return with_fixed_sizes_shown(site, part);
}

Port layers_of(const prim::Concat& op, const Site& site) {
  Ports parts;
  for (size_t k = 0; k < site.node.operands.size(); ++k) {
    if (site.operand(k).type.shape[op.axis] != 0) parts.push_back(site.in(k));
  }
  return with_fixed_sizes_shown(site, site.add({"Concat", 1, {{"axis", op.axis}}}, parts));
}

Port layers_of(const prim::Pad& op, const Site& site) {
  const Port padded =
      site.add({"Pad", 12, {{"pad_mode", "constant"}}},
               {site.in(0), site.sizes.vector(op.before), site.sizes.vector(op.after),
                site.network.scalar(site.node.type.dtype, op.value)});
  return with_fixed_sizes_shown(site, padded);
}

Port layers_of(const prim::Gather& op, const Site& site) {
  return site.add({"Gather", 8, {{"batch_dims", "0"}}},
                  {site.in(0), site.in(1), site.sizes.scalar(op.axis)});
}

Port layers_of(const prim::Scatter& op, const Site& site) {
  return site.add({"ScatterUpdate", 3},
                  {site.in(0), site.in(2), site.in(1), site.sizes.scalar(op.axis)});
}

}  // namespace taper::openvino

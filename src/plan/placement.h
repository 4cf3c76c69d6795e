// Where the values of a graph lie while an engine plans it.
#pragma once

#include <span>
#include <vector>

#include "base/layout.h"
#include "graph/graph.h"

namespace taper {

/// A strided view of one of a plan's buffers.
struct Place {
  size_t buffer = 0;
  DType dtype = DType::Float32;
  Layout layout;

  Place with(const Layout& other) const { return {buffer, dtype, other}; }
  const SmallDims& shape() const { return layout.shape; }
  const SmallDims& strides() const { return layout.strides; }
};

/// No pass assigns layouts. Each value has strides, so views cost nothing; a kernel asks for the
/// order that it needs, and gets a copy only if the value is not in that order already.
class Placement {
 public:
  /// `in_place` is from `find_updates_in_place`.
  Placement(const Graph& graph, std::vector<bool> in_place);
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;
  virtual ~Placement() = default;

  const Graph& graph() const { return graph_; }
  SmallDims shape(NodeId id) const { return fixed_shape(graph_[id].type.shape); }
  /// Whether the caller gets the value, in which case contiguous order saves a copy.
  bool is_output(NodeId id) const { return std::ranges::count(graph_.outputs, id) > 0; }

  /// The value as it lies.
  Place place(NodeId id) { return find(id); }
  /// The value without gaps, with its axes nested in `order`.
  Place dense(NodeId id, const SmallDims& order);
  Place contiguous(NodeId id) { return dense(id, row_major_order(graph_[id].type.rank())); }
  /// The value with adjacent elements along its last axis.
  Place in_rows(NodeId id);
  /// The order in memory of the value with most distinct elements.
  SmallDims dominant_order(std::span<const NodeId> values);

  /// Allocates a node's value, and defines the node as that.
  Place result(NodeId id, const SmallDims& order);
  void define(NodeId id, const Place& place);
  void define_view(NodeId id);
  /// Does nothing and returns false for a reshape that would need a copy.
  bool define_free_view(NodeId id);
  /// Defines an `Update` or a `Scatter` as a tensor that holds its first operand, with the axes in
  /// `order`. Where it can, that is the operand itself.
  Place result_over_operand(NodeId id, const SmallDims& order);

  virtual Place allocate(DType dtype, const SmallDims& shape, const SmallDims& order) = 0;
  /// `from` broadcasts to `to`.
  virtual void copy(const Place& to, const Place& from) = 0;

 protected:
  virtual Place load_constant(NodeId id) = 0;
  virtual Place load_dense_constant(NodeId id, const SmallDims& order) = 0;
  /// Called whenever a kernel asks for a place.
  virtual void touch(const Place& /*place*/) {}
  /// Whether the place's buffer also holds values that are not views of it, and so must not be
  /// updated in place.
  virtual bool is_shared(const Place& /*place*/) const { return false; }

 private:
  /// Indices into `places_` and `copies_`, or -1.
  struct Known {
    int32_t place = -1;
    int32_t latest_copy = -1;
  };
  /// A value's dense copy in some order.
  struct Copy {
    SmallDims order;
    Place place;
    int32_t earlier;  ///< Of the same value.
  };

  const Place& find(NodeId id);

  const Graph& graph_;
  std::vector<bool> in_place_;
  std::vector<Place> places_;
  std::vector<Copy> copies_;
  std::vector<Known> known_;  ///< By node.
};

}  // namespace taper

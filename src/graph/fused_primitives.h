// Primitives that only the CPU engine has kernels for.
//
// A rule never adds one to a graph. It spells the operator in ordinary primitives, for ExecuTorch
// and every other engine, and marks that definition with a `Composite`. Files store the names and
// the attributes below, so a change of meaning needs a new name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/size.h"

namespace taper::prim {

/// (definition, operands...). The value of `definition`, which is also what the primitive of this
/// name gives for the operands. graph/composite.h makes and opens it.
struct Composite {
  static constexpr std::string_view kName = "composite";
  std::string name;
  std::vector<double> values;  ///< The primitive's attributes, in order.

  void attributes(auto&& visit) { visit("of", name), visit("", values); }
  bool operator==(const Composite&) const = default;
};

/// (real [..., m]) or (real, imaginary). The first `count` frequencies of each row, which is padded
/// with zeros to `length`, as [parts, ..., count]: the real parts, and then any imaginary ones.
struct Fft {
  static constexpr std::string_view kName = "fft";
  static constexpr int64_t kLongest = 4096;
  static constexpr int64_t kLargestRadix = 31;
  int64_t length;
  int64_t count;
  int64_t parts;

  /// Whether the length is in range, and a product of radices.
  bool has_kernel() const;
  void attributes(auto&& visit) {
    visit("length", length), visit("count", count), visit("parts", parts);
  }
  bool operator==(const Fft&) const = default;
};

/// (x, positions [O, T], weights [O, T]). Element o along the axis is the weighted sum of x at the
/// positions in row o. For uint8, the weights are int32 in fixed point, and the sum is rounded half
/// up and saturated.
struct Resample {
  static constexpr std::string_view kName = "resample";
  static constexpr int kFractionBits = 22;
  int64_t axis;

  void attributes(auto&& visit) { visit("axis", axis); }
  bool operator==(const Resample&) const = default;
};

/// (x [N, C, H, W], grid [N, P, Q, 2]). PyTorch's `grid_sample`, with its numbering of the modes.
struct GridSample {
  static constexpr std::string_view kName = "grid_sample";
  enum Interpolation : uint8_t { Linear, Nearest, Cubic } interpolation;
  enum Padding : uint8_t { Zeros, Border, Reflection } padding;
  bool align_corners;

  void attributes(auto&& visit) {
    visit("interpolation", interpolation), visit("padding", padding),
        visit("align_corners", align_corners);
  }
  bool operator==(const GridSample&) const = default;
};

/// (x [N, C, H, W], regions [K, 5]). torchvision's `roi_align`. With no `samples` along each side
/// of a bin, it takes one for each pixel.
struct RoiAlign {
  static constexpr std::string_view kName = "roi_align";
  static constexpr int64_t kMostSamples = 64;
  double scale;
  int64_t rows;
  int64_t columns;
  int64_t samples;
  bool aligned;

  void attributes(auto&& visit) {
    visit("scale", scale), visit("rows", rows), visit("columns", columns),
        visit("samples", samples), visit("aligned", aligned);
  }
  bool operator==(const RoiAlign&) const = default;
};

/// (table [R, C], indices [N], offsets [B]), and optionally a weight for each index. PyTorch's
/// `embedding_bag`, with its numbering of the modes. An index equal to `padding` does not count.
struct EmbeddingBag {
  static constexpr std::string_view kName = "embedding_bag";
  enum Mode : uint8_t { Sum, Mean, Max } mode;
  int64_t padding;
  bool has_last_offset;

  void attributes(auto&& visit) {
    visit("mode", mode), visit("padding", padding), visit("has_last_offset", has_last_offset);
  }
  bool operator==(const EmbeddingBag&) const = default;
};

/// (x, updates, indices...). As a `Scatter` that does not wrap, but each update is combined with
/// what is there. `Min` and `Max` pass NaN on.
struct ScatterReduce {
  static constexpr std::string_view kName = "scatter_reduce";
  enum Kind : uint8_t { Product, Min, Max } kind;
  int64_t axis;

  void attributes(auto&& visit) { visit("kind", kind), visit("axis", axis); }
  bool operator==(const ScatterReduce&) const = default;
};

/// (x). A result for each prefix along the axis. `ArgMin` and `ArgMax` give the position of its
/// last extreme, where NaN beats all.
struct Scan {
  static constexpr std::string_view kName = "scan";
  enum Kind : uint8_t { Product, LogSumExp, ArgMin, ArgMax } kind;
  int64_t axis;

  void attributes(auto&& visit) { visit("kind", kind), visit("axis", axis); }
  bool operator==(const Scan&) const = default;
};

/// (flags [N]). The positions of the true flags, and then zeros, N in all.
struct Nonzero {
  static constexpr std::string_view kName = "nonzero";

  void attributes(auto&& /*visit*/) {}
  bool operator==(const Nonzero&) const = default;
};

/// (sequence, goals), of one dtype. Where each goal would go along the sorted last axis: before its
/// equals, or to their `right`. The sequence is a vector, or has the goals' leading axes.
struct SearchSorted {
  static constexpr std::string_view kName = "search_sorted";
  bool right;

  void attributes(auto&& visit) { visit("right", right); }
  bool operator==(const SearchSorted&) const = default;
};

/// (x [rows, N], place), where the place is one int64. As [rows, 1], the position of the element
/// that PyTorch's quickselect leaves there.
struct Quickselect {
  static constexpr std::string_view kName = "quickselect";

  void attributes(auto&& /*visit*/) {}
  bool operator==(const Quickselect&) const = default;
};

/// (a [B, m, n]). The factors of each matrix, flattened and side by side, with k = min(m, n):
///
/// - `Lu` and `Qr`: as LAPACK packs them, and then the k rows swapped, from 0, or the k taus.
/// - `Cholesky`: the lower factor.
/// - `Eigh`, of float32: the ascending eigenvalues, and then the eigenvectors as rows.
/// - `Svd` and `FullSvd`, of float32: S, U and V'.
///
/// Symmetric matrices are read from their lower triangles. The sign of an eigenvector or a row of
/// V' makes the sum of v[j] / (j + `kSignOffset`) positive, which is seldom near zero.
struct Factorize {
  static constexpr std::string_view kName = "factorize";
  static constexpr double kSignOffset = 0.577;
  enum Kind : uint8_t { Lu, Qr, Cholesky, Eigenvalues, Eigh, SingularValues, Svd, FullSvd } kind;

  /// The shape of each factor of one matrix.
  std::vector<Shape> factor_shapes(const Size& rows, const Size& columns) const;
  void attributes(auto&& visit) { visit("kind", kind); }
  bool operator==(const Factorize&) const = default;
};

/// (a [B, m, n], b [B, m, p]), and for the last three kinds the swaps or taus as [B, 1, k]. Solves
/// a x = b with a triangle or with LU factors, or multiplies b by the Q of QR factors.
struct ApplyFactors {
  static constexpr std::string_view kName = "apply_factors";
  enum Kind : uint8_t { Lower, Upper, UnitLower, UnitUpper, Lu, Q, TransposedQ } kind;

  void attributes(auto&& visit) { visit("kind", kind); }
  bool operator==(const ApplyFactors&) const = default;
};

std::string_view to_string(Factorize::Kind kind);
std::string_view to_string(ApplyFactors::Kind kind);
std::string_view to_string(GridSample::Interpolation interpolation);
std::string_view to_string(GridSample::Padding padding);
std::string_view to_string(EmbeddingBag::Mode mode);
std::string_view to_string(ScatterReduce::Kind kind);
std::string_view to_string(Scan::Kind kind);

}  // namespace taper::prim

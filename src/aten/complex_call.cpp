#include "aten/complex_call.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "aten/complex.h"
#include "aten/movement.h"
#include "base/check.h"

namespace taper::aten {
namespace {

using Arguments = std::vector<Argument>;

/// Linear in all their data together, with real coefficients, as those that move elements are too.
/// `nan_to_num` is not, but treats each part alone.
constexpr std::string_view kLinear =
    "_neg_view index_add scatter_add col2im add sub subtract rsub neg negative "
    "sum sum_to_size mean cumsum diff trace nan_to_num";
/// Linear in each argument on its own, apart from a bias.
constexpr std::string_view kMultilinear =
    "mul multiply matmul linalg_matmul mm bmm mv dot outer ger inner tensordot einsum kron "
    "chain_matmul linalg_multi_dot cross linalg_cross linear bilinear _trilinear "
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d "
    "convolution _convolution _convolution_mode";
/// Operators that use only their argument's shape and type.
constexpr std::string_view kShapeOnly =
    "size sym_size sym_numel empty_like zeros_like ones_like new_empty new_zeros new_ones";
constexpr std::string_view kMagnitudeOnly =
    "abs absolute any all logical_not nonzero nonzero_numpy argwhere count_nonzero "
    "norm frobenius_norm linalg_vector_norm linalg__powsum linalg_norm linalg_matrix_norm";

/// The position among a rule's arguments of the formal with this name, or else their number.
size_t position_of(const Signature& functional, std::string_view name) {
  size_t position = 0;
  for (const Formal& formal : functional.formals) {
    if (formal.name == name) break;
    position += formal.is_storage_option() ? 0 : 1;
  }
  return position;
}

/// Such a norm is not that of the magnitudes.
bool needs_singular_values(Builder& builder, std::string_view name, const Arguments& arguments,
                           int64_t rank) {
  if (!lists("linalg_norm linalg_matrix_norm", name) || arguments[1].is_none()) return false;
  if (const auto* order = arguments[1].as<std::string>()) return *order != "fro";
  const auto* axes = arguments[2].as<Arguments>();
  return (axes != nullptr ? std::ssize(*axes) : rank) == 2 &&
         std::abs(unpack(builder, arguments[1], As<double>{})) == 2;
}

enum class Part : uint8_t { Real, Imaginary };

Argument part_of(const Argument& argument, Part part) {
  const bool real = part == Part::Real;
  if (const auto* list = argument.as<Arguments>()) {
    Arguments items;
    for (const Argument& item : *list) items.push_back(part_of(item, part));
    return {items};
  }
  if (const auto* tensor = argument.as<Complex>()) {
    const Parts z = Parts::of_pairs(tensor->pairs);
    return {real ? z.real : z.imag};
  }
  if (const auto* number = argument.as<std::complex<double>>())
    return {real ? number->real() : number->imag()};
  if (real || argument.is_none()) return argument;
  if (const auto* tensor = argument.as<Value>()) return {Parts::of_real(*tensor).imag};
  return {Size(0)};
}

/// If `result` is a view of `part`, the same view of the pairs. Unlike parts that are joined again,
/// that copies nothing, and a reader can write through it.
std::optional<Value> same_view(Value result, Value part, Value pairs) {
  if (result == part) return pairs;
  const Primitive& op = result.node().op;
  const auto source = op.is_view() ? same_view(result.operand(0), part, pairs) : std::nullopt;
  if (!source) return std::nullopt;
  if (op.is<prim::Slice>()) return pairs.builder().add(op, {*source});
  if (const auto* permutation = op.as<prim::Permute>()) {
    Dims order = permutation->order;
    order.push_back(result.rank());
    return permute(*source, order);
  }
  Shape shape = result.shape();
  shape.emplace_back(2);
  return op.is<prim::Expand>() ? expand(*source, shape) : reshape(*source, shape);
}

Values call_linear(Builder& builder, const Signature& functional, const Rule& rule,
                   const Arguments& arguments) {
  const auto call_on = [&](Part part) {
    Arguments parts = arguments;
    auto next = parts.begin();
    for (const Formal& formal : functional.formals) {
      if (formal.is_storage_option()) continue;
      if (is_data(formal)) *next = part_of(*next, part);
      ++next;
    }
    return rule(builder, parts);
  };
  Values results = call_on(Part::Real);
  const Values imaginary = call_on(Part::Imaginary);
  const auto* self = arguments[0].as<Complex>();
  for (size_t k = 0; k < results.size(); ++k) {
    // Both parts must be that view: `z + 0j` is, but `z + 1j` is not.
    std::optional<Value> view;
    if (self != nullptr) {
      const Parts z = Parts::of_pairs(self->pairs);
      view = same_view(results[k], z.real, self->pairs);
      if (view != same_view(imaginary[k], z.imag, self->pairs)) view.reset();
    }
    results[k] = view ? *view : Parts{results[k], imaginary[k]}.pairs();
  }
  return results;
}

/// Null if there is none. In a list, it is the item.
Argument* first_complex(Arguments& arguments) {
  const auto found = std::ranges::find_if(arguments, is_complex);
  if (found == arguments.end()) return nullptr;
  auto* list = std::get_if<Arguments>(&found->value);
  return list == nullptr ? &*found : first_complex(*list);
}

/// An argument that is added to the product, and that is None among the others.
struct Bias {
  size_t position;
  Argument value;
};

/// f(a + ib, ...) is f(a, ...) + i f(b, ...).
Parts call_multilinear(Builder& builder, const Rule& rule, Arguments arguments,
                       const std::optional<Bias>& bias, int depth = 1) {
  constexpr int kMostFactors = 10;  // Each doubles the work.
  if (depth > kMostFactors) unsupported("it has more than {} complex factors", kMostFactors);
  Argument* factor = first_complex(arguments);
  require(factor != nullptr, "only its bias is complex");
  const Argument whole = *factor;
  *factor = part_of(whole, Part::Real);
  Arguments with_real = arguments;
  *factor = part_of(whole, Part::Imaginary);
  if (first_complex(arguments) == nullptr) {
    if (bias) {
      with_real[bias->position] = part_of(bias->value, Part::Real);
      arguments[bias->position] = part_of(bias->value, Part::Imaginary);
    }
    return {rule(builder, with_real)[0], rule(builder, arguments)[0]};
  }
  const Parts a = call_multilinear(builder, rule, with_real, bias, depth + 1);
  const Parts b = call_multilinear(builder, rule, arguments, std::nullopt, depth + 1);
  return {a.real - b.imag, a.imag + b.real};
}

}  // namespace

bool is_complex(const Argument& argument) {
  if (const auto* list = argument.as<Arguments>()) return std::ranges::any_of(*list, is_complex);
  return argument.as<Complex>() != nullptr || argument.as<std::complex<double>>() != nullptr;
}

Values call_with_complex(Builder& builder, const Signature& functional, const Rule& rule,
                         const Arguments& arguments) {
  if (rule.takes_complex()) return rule(builder, arguments);
  if (const Rule* own = rule_table().find_complex(functional.name))
    return (*own)(builder, arguments);
  const std::string_view name = functional.base_name();
  Arguments changed = arguments;
  if (lists("view_as reshape_as expand_as", name) && !is_complex(arguments[0])) {
    changed[1] = part_of(arguments[1], Part::Real);
    return rule(builder, changed);
  }
  if (moves_elements(functional) || lists(kLinear, name))
    return call_linear(builder, functional, rule, arguments);
  if (lists(kMultilinear, name)) {
    std::optional<Bias> bias;
    if (const size_t position = position_of(functional, "bias"); position < changed.size())
      bias = {.position = position, .value = std::exchange(changed[position], {})};
    return {call_multilinear(builder, rule, changed, bias).pairs()};
  }
  const bool is_spread = lists("var std var_mean std_mean", name);
  if (!lists(kShapeOnly, name) && !lists(kMagnitudeOnly, name) && !is_spread)
    unsupported("it is not supported for complex numbers");
  const Parts z = unpack(builder, arguments[0], As<ComplexOperand>{}).parts();
  if (needs_singular_values(builder, name, arguments, z.real.rank()))
    unsupported("this norm is not supported for complex numbers");
  const auto call_on = [&](Value real) {
    changed[0] = {real};
    return rule(builder, changed);
  };
  if (!is_spread) return call_on(lists(kShapeOnly, name) ? z.real : magnitude(z));
  Values results = call_on(z.real);
  const Values imaginary = call_on(z.imag);
  results[0] =
      name.starts_with("var") ? results[0] + imaginary[0] : magnitude({results[0], imaginary[0]});
  if (results.size() > 1) results[1] = Parts{results[1], imaginary[1]}.pairs();
  return results;
}

}  // namespace taper::aten

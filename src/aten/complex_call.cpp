#include "aten/complex_call.h"

#include <algorithm>

#include "aten/complex.h"
#include "base/check.h"

namespace taper::aten {
namespace {

using Arguments = std::vector<Argument>;

/// Linear in all their data together, with real coefficients.
constexpr std::string_view kLinear =
    "alias detach clone contiguous lift_fresh resolve_conj resolve_neg positive _neg_view "
    "view _unsafe_view reshape view_as reshape_as ravel flatten unflatten squeeze unsqueeze "
    "expand expand_as broadcast_to permute transpose swapaxes swapdims t mT numpy_T movedim "
    "moveaxis slice narrow select split split_with_sizes tensor_split chunk unbind diagonal unfold "
    "cat concat concatenate stack hstack vstack repeat tile repeat_interleave flip roll tril triu "
    "diag diag_embed fft_fftshift fft_ifftshift "
    "index _unsafe_index index_select gather embedding masked_select where masked_fill "
    "index_put index_copy index_add scatter_add slice_scatter select_scatter "
    "pad constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d "
    "fill zero full full_like new_full scalar_tensor "
    "add sub subtract rsub neg negative sum mean cumsum diff trace";
/// The names under which those operators take their data, as opposed to indices, masks and sizes.
constexpr std::string_view kData =
    "self input other tensors weight src source values value fill_value s prepend append";
/// Linear in each argument on its own.
constexpr std::string_view kMultilinear =
    "mul multiply matmul linalg_matmul mm bmm mv dot outer ger inner tensordot einsum kron "
    "chain_matmul linalg_multi_dot cross linalg_cross";
/// Operators that use only their argument's shape and type.
constexpr std::string_view kShapeOnly =
    "size sym_size sym_numel empty_like zeros_like ones_like new_empty new_zeros new_ones";
constexpr std::string_view kMagnitudeOnly = "abs absolute linalg_vector_norm";

bool lists(std::string_view names, std::string_view name) {
  return fmt::format(" {} ", names).find(fmt::format(" {} ", name)) != std::string::npos;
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
      if (lists(kData, formal.name)) *next = part_of(*next, part);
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

/// f(a + ib, ...) is f(a, ...) + i f(b, ...).
Parts call_multilinear(Builder& builder, const Rule& rule, Arguments arguments, int depth = 1) {
  constexpr int kMostFactors = 10;  // Each doubles the work.
  if (depth > kMostFactors) unsupported("it has more than {} complex factors", kMostFactors);
  Argument* factor = first_complex(arguments);
  const Argument whole = *factor;
  *factor = part_of(whole, Part::Real);
  const Arguments with_real = arguments;
  *factor = part_of(whole, Part::Imaginary);
  if (first_complex(arguments) == nullptr)
    return {rule(builder, with_real)[0], rule(builder, arguments)[0]};
  const Parts a = call_multilinear(builder, rule, with_real, depth + 1);
  const Parts b = call_multilinear(builder, rule, arguments, depth + 1);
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
  if (lists(kLinear, name)) return call_linear(builder, functional, rule, arguments);
  if (lists(kMultilinear, name)) return {call_multilinear(builder, rule, arguments).pairs()};
  if (!lists(kShapeOnly, name) && !lists(kMagnitudeOnly, name))
    unsupported("it is not supported for complex numbers");
  const Parts z = unpack(builder, arguments[0], As<ComplexOperand>{}).parts();
  Arguments real = arguments;
  real[0] = {lists(kShapeOnly, name) ? z.real : magnitude(z)};
  return rule(builder, real);
}

}  // namespace taper::aten

#include "tools/inspect/comparison/side.h"

#include <algorithm>

#include "listing/spelling.h"
#include "tools/text/text.h"

namespace taper::comparison {
namespace {

using listing::Node;

// Each name has a space on both sides.
constexpr std::string_view kGlue =
    " alias as_strided assert_tensor_metadata cast chunk clone contiguous convert copy detach "
    "dropout et_view expand expand_as flatten getitem lift_fresh narrow permute prepack reshape "
    "select size_value slice split split_with_sizes squeeze staticreshape staticslice "
    "statictranspose sym_size t to transpose type_as unbind unflatten unpack unsafe_view "
    "unsqueeze view view_as ";
constexpr std::string_view kProducts = " addmm baddbmm bmm einsum mixed_mm mm ";

bool is_among(std::string_view names, const std::string& name) {
  return names.find(' ' + name + ' ') != names.npos;
}

bool has_any(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return name.find(word) != name.npos; });
}

Role role_of(const Node& node) {
  switch (node.kind) {
    case Node::Call: return comparison::role_of(node.op);
    case Node::Delegate: return Role::Light;
    case Node::Control: return Role::Glue;
    default: return Role::None;
  }
}

}  // namespace

std::string_view plain_name(std::string_view op) {
  // A record's origins give the whole path of ExecuTorch's Python module.
  constexpr std::string_view kPathEnd = ".ops.";
  if (const size_t end = op.find(kPathEnd); end != op.npos) op.remove_prefix(end + kPathEnd.size());
  return text::trim(listing::base_name(op), "_");
}

Role role_of(std::string_view op) {
  std::string name = text::lowered(plain_name(op));
  std::erase(name, ' ');
  if (name.ends_with("_copy") && name != "index_copy") name.erase(name.rfind('_'));
  if (is_among(kGlue, name) || has_any(name, {"quantize", "qparams", "dim_order"}))
    return Role::Glue;
  if (has_any(name, {"embedding"})) return Role::Lookup;
  if (has_any(name, {"attention", "sdpa"})) return Role::Attention;
  // Interpolations, such as `upsample_bilinear2d`, are no products.
  const bool is_linear = name.starts_with("linear") || has_any(name, {"_linear"});
  if (is_among(kProducts, name) || (is_linear && !name.starts_with("upsample")) ||
      has_any(name, {"conv", "matmul", "fullyconnected", "matrixmultiply"}))
    return Role::Product;
  return Role::Light;
}

Side::Side(const InspectedGraph& inspected) : graph(inspected) {
  for (const Node& node : graph.graph.nodes) {
    const auto reads_constant = [&](const listing::Edge& operand) {
      return operand.node < std::ssize(is_constant) && is_constant[operand.node];
    };
    const bool is_folded = node.kind == Node::Call && !node.results.empty() &&
                           std::ranges::all_of(node.operands, reads_constant);
    Role role = role_of(node);
    if (!node.operands.empty() && reads_constant(node.operands[0]) &&
        (plain_name(node.op) == "gather" || plain_name(node.op) == "index_select"))
      role = Role::Lookup;
    roles.push_back(role);
    is_constant.push_back(node.kind == Node::Constant || is_folded);
    if (node.parent >= 0) roles[node.parent] = Role::None;
  }
}

const Origin* Side::origin_of(Index node) const {
  const Origin* found = nullptr;
  for (const auto& origin : (*this)[node].origins) {
    if (!is_placed(*origin)) continue;
    if (comparison::role_of(origin->op) != Role::Glue) return origin.get();
    if (found == nullptr) found = origin.get();
  }
  return found;
}

}  // namespace taper::comparison

#include "aten/operator.h"

#include <algorithm>

#include "aten/bits_call.h"
#include "aten/complex_call.h"
#include "base/check.h"
#include "base/elements.h"

namespace taper::aten {
namespace {

bool reaches_rule(const Formal& formal) { return !formal.is_out() && !formal.is_storage_option(); }

std::vector<std::string> rule_types(const Signature& signature) {
  std::vector<std::string> types;
  for (const Formal& formal : signature.formals) {
    if (reaches_rule(formal)) types.push_back(formal.type);
  }
  return types;
}

bool takes_same_arguments(const Signature& called, const Signature& functional) {
  std::vector<std::string> types = rule_types(called);
  if (types == rule_types(functional)) return true;
  types.emplace_back("ScalarType?");
  return std::ranges::any_of(called.formals, &Formal::is_out) && types == rule_types(functional);
}

/// "add_" and "__iand__" mutate their first argument, and "view_copy" makes a copy of a view.
std::string functional_base_name(std::string_view base_name) {
  std::string name(base_name);
  if (name.starts_with("__i")) return name.erase(2, 1);
  if (name.ends_with("_copy")) return name.erase(name.size() - 5);
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  return name;
}

bool is_16_bit_float(Value x) { return is_half(x.dtype()); }

void widen_tensors(std::vector<Argument>& arguments) {
  for (Argument& argument : arguments) {
    if (auto* items = std::get_if<std::vector<Argument>>(&argument.value)) widen_tensors(*items);
    if (auto* tensor = std::get_if<Value>(&argument.value);
        tensor != nullptr && is_16_bit_float(*tensor))
      *tensor = cast(*tensor, DType::Float32);
  }
}

}  // namespace

std::optional<Operator> Operator::find(std::string_view name) {
  const std::optional<Signature> called = find_signature(name);
  if (!called) return std::nullopt;
  if (const Rule* rule = rule_table().find(name)) return Operator(*called, *called, *rule);
  if (auto out_variant = like(*called, called->base_name())) return out_variant;
  return like(*called, functional_base_name(called->base_name()));
}

std::optional<Operator> Operator::like(Signature signature, std::string_view base_name) {
  for (Signature& overload : find_overloads(base_name)) {
    const Rule* rule = rule_table().find(overload.name);
    if (rule != nullptr && takes_same_arguments(signature, overload)) {
      return Operator(std::move(signature), std::move(overload), *rule);
    }
  }
  return std::nullopt;
}

Values Operator::apply(Builder& builder, const std::vector<Argument>& arguments,
                       std::optional<DType> out_dtype) const {
  std::vector<Argument> passed;
  for (size_t k = 0; k < called_.formals.size(); ++k) {
    const Formal& formal = called_.formals[k];
    if (!reaches_rule(formal)) continue;
    const Argument& argument = arguments.at(k);
    const auto* list = argument.as<std::vector<Argument>>();
    const Argument& single = list != nullptr && list->size() == 1 ? list->front() : argument;
    if (formal.list_length() > 0 && single.as<Size>() != nullptr) {
      passed.push_back({std::vector<Argument>(formal.list_length(), single)});
    } else if (formal.name == "dtype" && argument.is_none() && out_dtype) {
      passed.push_back({*out_dtype});
    } else {
      passed.push_back(argument);
    }
  }
  if (passed.size() + 1 == rule_->arity() && out_dtype) passed.push_back({*out_dtype});
  require(passed.size() == rule_->arity(), "the rule for {} takes {} arguments, not {}",
          functional_.name, rule_->arity(), passed.size());
  unwrap_bits(builder, functional_, passed);
  if (std::ranges::any_of(passed, is_complex))
    return call_with_complex(builder, functional_, *rule_, passed);
  Values results = (*rule_)(builder, passed);
  if (rule_->is_arithmetic && std::ranges::any_of(results, is_16_bit_float)) {
    widen_tensors(passed);
    const Values precise = (*rule_)(builder, passed);
    for (size_t k = 0; k < results.size(); ++k) results[k] = cast(precise[k], results[k].dtype());
  }
  return results;
}

void MissingOperators::add(const std::string& name, const Origins& origins) {
  const auto [known, is_new] = positions_.try_emplace(name, entries_.size());
  if (is_new) entries_.push_back({name, location_of(origins), 0});
  ++entries_[known->second].calls;
}

void MissingOperators::throw_if_any() const {
  if (entries_.empty()) return;
  const bool one = entries_.size() == 1;
  std::string message = one ? "1 operator is not supported:"
                            : fmt::format("{} operators are not supported:", entries_.size());
  for (const Entry& entry : entries_) {
    message += "\n  " + entry.name;
    if (entry.calls > 1) message += fmt::format(" ({} calls)", entry.calls);
    if (entry.location != entry.name) message += "\n    at " + entry.location;
  }
  std::string help = fmt::format(
      "export the model again, with {} replaced by operators that `taper ops --supported` lists",
      one ? "it" : "them");
#ifdef TAPER_SMALL_IMPORTER
  help = "make the program with `taper compile`, which writes only operators that this build has";
#endif
  throw Error(ErrorKind::Unsupported, message, "", help);
}

}  // namespace taper::aten

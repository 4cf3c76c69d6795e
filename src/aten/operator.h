#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "aten/rule_table.h"
#include "aten/signature.h"

namespace taper::aten {

/// An operator in the spelling that a file calls it by, with the rule of its functional form.
/// `relu_`, `relu.out` and `relu` share a rule, as do `view_copy` and `view`.
class Operator {
 public:
  /// Nothing if the operator is unknown or has no rule.
  static std::optional<Operator> find(std::string_view name);
  /// For an operator from outside ATen that does what the ATen operator `base_name` does.
  static std::optional<Operator> like(Signature signature, std::string_view base_name);

  const Signature& signature() const { return called_; }
  /// The functional form.
  const Signature& functional() const { return functional_; }

  /// Takes an argument for each formal of `signature()`, of which the outs are ignored. `out_dtype`
  /// stands for a dtype argument that is None, or that an out variant lacks.
  /// As in PyTorch, arithmetic on 16-bit floats is done in float32 and rounded once.
  /// Nothing is written: the caller gives the results to the tensors that the operator mutates.
  Values apply(Builder& builder, const std::vector<Argument>& arguments,
               std::optional<DType> out_dtype = {}) const;

 private:
  Operator(Signature called, Signature functional, const Rule& rule)
      : called_(std::move(called)), functional_(std::move(functional)), rule_(&rule) {}

  Signature called_;
  Signature functional_;
  const Rule* rule_;
};

/// Collects what a file needs and taper lacks, so that one error can name it all.
class MissingOperators {
 public:
  void add(const std::string& name, const Origins& origins);
  void throw_if_any() const;

 private:
  struct Entry {
    std::string name;
    std::string location;
    int64_t calls;
  };
  std::vector<Entry> entries_;
  std::map<std::string, size_t> positions_;
};

}  // namespace taper::aten

#include "aten/rule_table.h"

namespace taper::aten {

RuleTable::RuleTable() {
  add_creation_rules(*this);
  add_view_rules(*this);
  add_indexing_rules(*this);
  adding_arithmetic_ = true;
  add_elementwise_rules(*this);
  add_activation_rules(*this);
  add_reduction_rules(*this);
  add_product_rules(*this);
  add_normalisation_rules(*this);
  add_image_rules(*this);
}

void RuleTable::add_rule(std::string_view names, Rule rule) {
  rule.is_arithmetic = adding_arithmetic_;
  for (size_t start = 0; start < names.size();) {
    const size_t end = std::min(names.find(' ', start), names.size());
    rules_.emplace(names.substr(start, end - start), rule);
    start = end + 1;
  }
}

const Rule* RuleTable::find(std::string_view name) const {
  const auto found = rules_.find(name);
  return found == rules_.end() ? nullptr : &found->second;
}

const RuleTable& rule_table() {
  static const RuleTable table;
  return table;
}

}  // namespace taper::aten

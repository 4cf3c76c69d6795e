#include "aten/rule_table.h"

namespace taper::aten {

void RuleTable::add_rule(std::string_view names, Rule rule) {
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
  static const RuleTable table = [] {
    RuleTable rules;
    add_elementwise_rules(rules);
    add_activation_rules(rules);
    add_creation_rules(rules);
    add_view_rules(rules);
    add_indexing_rules(rules);
    add_reduction_rules(rules);
    add_product_rules(rules);
    add_normalisation_rules(rules);
    add_image_rules(rules);
    return rules;
  }();
  return table;
}

}  // namespace taper::aten

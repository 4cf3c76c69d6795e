#include "aten/rule_table.h"
#include "base/check.h"

namespace taper::aten {

RuleTable::RuleTable() {
  Rules moving(rules_, false);
  Rules arithmetic(rules_, true);
  add_tensor_rules(moving, arithmetic);
  add_layer_rules(moving, arithmetic);
  add_runtime_rules(moving, arithmetic);
}

void Rules::add_rule(std::string_view names, Rule rule) {
  rule.is_arithmetic = arithmetic_;
  for (size_t start = 0; start < names.size();) {
    const size_t end = std::min(names.find(' ', start), names.size());
    const std::string_view name = names.substr(start, end - start);
    require(map_.emplace(name, rule).second, "there are two rules for {}", name);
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

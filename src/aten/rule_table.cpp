#include "aten/rule_table.h"
#include "base/check.h"
#include "base/fork.h"

namespace taper::aten {
namespace {

const Rule* find_in(const RuleMap& rules, std::string_view name) {
  const auto found = rules.find(name);
  return found == rules.end() ? nullptr : &found->second;
}

}  // namespace

RuleTable::RuleTable() {
  Rules moving(rules_, false);
  Rules arithmetic(rules_, true);
  add_tensor_rules(moving, arithmetic);
  add_layer_rules(moving, arithmetic);
  add_linalg_rules(moving);
  add_runtime_rules(moving, arithmetic);
  Rules if_complex(complex_rules_, false);
  add_complex_rules(moving, if_complex);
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

const Rule* RuleTable::find(std::string_view name) const { return find_in(rules_, name); }

const Rule* RuleTable::find_complex(std::string_view name) const {
  return find_in(complex_rules_, name);
}

const RuleTable& rule_table() {
  return made_once([] { return RuleTable(); });
}

}  // namespace taper::aten

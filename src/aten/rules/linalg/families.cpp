#include "aten/rules/linalg/families.h"

#include "aten/rules/linalg/matrices.h"

namespace taper::aten {

void add_linalg_rules(Rules& rules) {
  linalg::add_exponential_rules(rules);
  linalg::add_lu_rules(rules);
  linalg::add_qr_rules(rules);
  linalg::add_spectrum_rules(rules);
  linalg::add_triangular_rules(rules);

  // Decomposing leaves this after the operators that only report a failure.
  rules.add("_linalg_check_errors", [](Value info, const std::string& caller, bool /*is_matrix*/) {
    const bool is_cholesky = caller.ends_with("cholesky") || caller.ends_with("cholesky_ex");
    is_cholesky ? linalg::check_positive_definite(info) : linalg::check_invertible(info);
    return Values{};
  });
}

}  // namespace taper::aten

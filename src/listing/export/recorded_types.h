#pragma once

#include <map>
#include <string>
#include <string_view>

#include "import/pt2/symbols.h"
#include "listing/spelling.h"

namespace taper::listing {

/// From the code that an exported graph stores.
ElementType exported_element_type(int64_t code);

/// Spells the types that an exported program records for its tensors.
class RecordedTypes {
 public:
  RecordedTypes(pt2::Json program, const pt2::Members& dim_names);

  Result of(pt2::Json meta);
  /// Those that the types so far have.
  const Symbols& symbols() const { return symbols_; }

 private:
  struct Extent {
    std::string text;
    int64_t largest;
  };

  Extent evaluate(pt2::Json expression);

  pt2::Members ranges_;
  Builder builder_;
  pt2::SymbolTable names_;
  Symbols symbols_;
  std::map<std::string_view, Extent> known_;
};

}  // namespace taper::listing

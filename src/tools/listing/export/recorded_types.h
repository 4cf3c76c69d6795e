#pragma once

#include <map>
#include <string>
#include <string_view>

#include "import/pt2/json.h"
#include "tools/listing/spelling.h"

namespace taper::listing {

/// From the code that an exported graph stores.
ElementType exported_element_type(int64_t code);

/// Spells the types that an exported program records for its tensors.
class RecordedTypes {
 public:
  explicit RecordedTypes(pt2::Json program)
      : ranges_(pt2::members_of(program["range_constraints"])) {}

  Result of(pt2::Json meta);

 private:
  struct Extent {
    std::string text;
    int64_t largest;
  };

  Extent evaluate(pt2::Json expression) const;

  pt2::Members ranges_;
  std::map<std::string_view, Extent> known_;
};

}  // namespace taper::listing

// Looks up what the compiler noted of a program's values.
#pragma once

#include "formats/source_info.h"

namespace taper {

/// Of an instruction's payload, or else of the method itself.
inline const ValueSources& noted_values(const MethodSource& method,
                                        int64_t instruction = MethodSource::kOutsideDelegates) {
  static const ValueSources none;
  const auto group = method.values.find(instruction);
  return group == method.values.end() ? none : group->second;
}

/// Blank if nothing is noted of the value.
inline ValueSource source_of(const ValueSources& noted, int64_t value) {
  const auto found = noted.find(value);
  return found == noted.end() ? ValueSource() : found->second;
}

}  // namespace taper

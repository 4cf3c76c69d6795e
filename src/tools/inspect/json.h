// What the page's JSON and that of `--json` have in common.
#pragma once

#include <nlohmann/json.hpp>

#include "listing/listing.h"

namespace taper::inspect {

using Json = nlohmann::ordered_json;

Json array_of(const auto& items, const auto& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

inline Json symbol_json(const listing::Symbol& symbol) {
  return {
      {"name", symbol.name}, {"min", symbol.min}, {"max", symbol.max ? Json(*symbol.max) : Json()}};
}

inline Json share_json(const listing::Share& share) {
  return {
      {"name", share.name}, {"bytes", share.bytes}, {"parts", array_of(share.parts, share_json)}};
}

}  // namespace taper::inspect

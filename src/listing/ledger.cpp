#include "listing/ledger.h"

#include <algorithm>
#include <functional>

namespace taper::listing {

void Ledger::claim(const Bytes& bytes, std::string group, std::string name) {
  const std::less<> before;
  if (bytes.size() == 0 || before(bytes.data(), file_.data()) ||
      !before(bytes.data(), file_.data() + file_.size()))
    return;
  claims_.emplace(bytes.data() - file_.data(),
                  Claim{bytes.size(), std::move(group), std::move(name)});
}

Share Ledger::total(std::string name, std::string rest) const {
  std::map<std::string, Share> groups;
  int64_t unclaimed = file_.size();
  for (int64_t end = 0; const auto& [offset, claim] : claims_) {
    const int64_t bytes = offset + claim.bytes - std::max(offset, end);
    if (bytes <= 0) continue;
    end = offset + claim.bytes;
    unclaimed -= bytes;
    Share& group = groups.try_emplace(claim.group, Share{claim.group, 0}).first->second;
    group.bytes += bytes;
    if (!claim.name.empty()) group.parts.push_back({claim.name, bytes});
  }
  Share whole{std::move(name), file_.size(), {{std::move(rest), unclaimed}}};
  for (auto& [key, group] : groups) {
    std::ranges::stable_sort(group.parts, std::greater(), &Share::bytes);
    whole.parts.push_back(std::move(group));
  }
  std::ranges::stable_sort(whole.parts, std::greater(), &Share::bytes);
  return whole;
}

}  // namespace taper::listing

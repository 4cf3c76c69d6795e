// HTTP, as far as fetching one file needs it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/download/partial_file.h"

namespace taper::download {

/// What S3's Signature Version 4 is made from.
struct Signing {
  std::string key_id;
  std::string secret;
  std::string region;
};

/// Credentials go only to the origin that they were given for.
struct Credentials {
  std::vector<std::string> headers = {};  ///< "Name: value"
  std::optional<Signing> signing = {};
};

struct Request {
  std::string url;
  Credentials credentials = {};
  /// A file of certificates to trust, in place of the usual ones.
  std::string ca_bundle = {};
};

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By name, in lower case.
  std::string redirect;                        ///< An absolute URL, or "".
  std::string refusal;                         ///< The start of a body that is not the file.
  bool has_file = false;  ///< The body is the file, or the part that was missing.

  /// A header's value, or "".
  std::string header(const std::string& name) const;
};

/// Makes requests until one is answered with the file. Throws if a server cannot be reached or
/// trusted, or breaks off for good.
class Transfer {
 public:
  /// Called at least once a second. `total` is 0 if it is unknown. It may throw, to stop.
  using Observer = std::function<void(int64_t received, int64_t total)>;

  Transfer(PartialFile& file, Observer observer) : file_(file), observer_(std::move(observer)) {}

  /// One request, which follows no redirect. It is repeated if the server asks for that, and goes
  /// on from where the file broke off if the server can vouch that the file is the same.
  Response send(const Request& request) const;
  /// Follows the redirects that start with `response`, but never from HTTPS to HTTP.
  Response follow(Request request, Response response) const;
  Response get(const Request& request) const { return follow(request, send(request)); }

 private:
  void wait(double seconds) const;

  PartialFile& file_;
  Observer observer_;
};

/// Reports a response that has no file. `reason` is the service's own word for why, or "".
[[noreturn]] void reject(const Response& response, const std::string& reason = "",
                         const std::string& help = "");

}  // namespace taper::download

#pragma once

#include <string>
#include <string_view>

namespace taper::download {

struct Url {
  std::string scheme;  ///< "https" or "http".
  std::string host;
  std::string port;  ///< The scheme's own, if none is given.
  std::string path;  ///< Still escaped.

  /// Throws unless it is a well-formed URL of one of those schemes.
  static Url parse(const std::string& text);

  /// Whether two URLs have one origin, so that credentials for one are good for the other.
  bool has_origin_of(const Url& other) const;
};

/// Percent-encodes all but letters, digits and `-._~`.
std::string escape(std::string_view text);
/// As `escape`, but keeps slashes.
std::string escape_path(std::string_view path);
/// Escapes only spaces and bytes beyond ASCII, which servers leave in the URLs of redirects.
std::string escape_forbidden(std::string_view url);
std::string unescape(std::string_view text);

/// For a message: without the password or the query, which may be a signature.
std::string without_secrets(std::string_view url);

/// Removes the text up to the first `separator`, and that too. Returns the text.
std::string_view take_until(char separator, std::string_view& text);

}  // namespace taper::download

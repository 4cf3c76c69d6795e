#include "tools/download/url.h"

#include <strings.h>

#include <algorithm>
#include <memory>

#include "base/check.h"
#include "tools/download/libcurl.h"

namespace taper::download {
namespace {

using CurlText = std::unique_ptr<char, void (*)(void*)>;

CurlText own(char* text) {
  if (text == nullptr) throw std::bad_alloc();
  return {text, curl().free};
}

}  // namespace

Url Url::parse(const std::string& text) {
  if (strncasecmp(text.c_str(), "https://", 8) != 0 && strncasecmp(text.c_str(), "http://", 7) != 0)
    fail(ErrorKind::InvalidArgument, "{} is not an https:// URL", without_secrets(text));
  const auto check = [&](CURLUcode code) {
    if (code == CURLUE_OK) return;
    fail(ErrorKind::InvalidArgument, "{} is not a valid URL: {}", without_secrets(text),
         curl().url_strerror(code));
  };
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl().url(), curl().url_cleanup);
  check(curl().url_set(url.get(), CURLUPART_URL, text.c_str(), 0));
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    check(curl().url_get(url.get(), which, &value, CURLU_DEFAULT_PORT));
    return std::string(own(value).get());
  };
  return {part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT), part(CURLUPART_PATH)};
}

bool Url::has_origin_of(const Url& other) const {
  return scheme == other.scheme && strcasecmp(host.c_str(), other.host.c_str()) == 0 &&
         port == other.port;
}

std::string escape(std::string_view text) {
  return own(curl().easy_escape(nullptr, std::string(text).c_str(), std::ssize(text))).get();
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const char c : path) escaped += c == '/' ? "/" : escape({&c, 1});
  return escaped;
}

std::string escape_forbidden(std::string_view url) {
  std::string escaped;
  for (const char c : url)
    escaped += c == ' ' || (c & 0x80) != 0 ? escape({&c, 1}) : std::string(1, c);
  return escaped;
}

std::string unescape(std::string_view text) {
  int size = 0;
  const CurlText plain = own(curl().easy_unescape(nullptr, std::string(text).c_str(), 0, &size));
  return {plain.get(), static_cast<size_t>(size)};
}

std::string without_secrets(std::string_view url) {
  std::string shown(url.substr(0, url.find_first_of("?#")));
  const size_t scheme_end = shown.find("://");
  const size_t start = scheme_end == std::string::npos ? 0 : scheme_end + 3;
  const size_t at = shown.rfind('@', shown.find('/', start));
  return at == std::string::npos || at < start ? shown : shown.erase(start, at + 1 - start);
}

std::string_view take_until(char separator, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

}  // namespace taper::download

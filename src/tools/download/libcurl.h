#pragma once

#include <curl/curl.h>

#include "base/shared_library.h"

namespace taper::download {

/// The functions of libcurl. Linking it would bring thirty libraries into every run of the command.
struct Libcurl {
  SharedLibrary library{"libcurl.so.4",
                        "downloads need libcurl 7.86 or later (on Debian: libcurl4)"};

  decltype(&curl_easy_init) easy_init = library.function("curl_easy_init");
  decltype(&curl_easy_cleanup) easy_cleanup = library.function("curl_easy_cleanup");
  decltype(&curl_easy_setopt) easy_setopt = library.function("curl_easy_setopt");
  decltype(&curl_easy_perform) easy_perform = library.function("curl_easy_perform");
  decltype(&curl_easy_getinfo) easy_getinfo = library.function("curl_easy_getinfo");
  decltype(&curl_easy_nextheader) easy_nextheader = library.function("curl_easy_nextheader");
  decltype(&curl_easy_strerror) easy_strerror = library.function("curl_easy_strerror");
  decltype(&curl_easy_escape) easy_escape = library.function("curl_easy_escape");
  decltype(&curl_easy_unescape) easy_unescape = library.function("curl_easy_unescape");
  decltype(&curl_slist_append) slist_append = library.function("curl_slist_append");
  decltype(&curl_slist_free_all) slist_free_all = library.function("curl_slist_free_all");
  decltype(&curl_url) url = library.function("curl_url");
  decltype(&curl_url_cleanup) url_cleanup = library.function("curl_url_cleanup");
  decltype(&curl_url_set) url_set = library.function("curl_url_set");
  decltype(&curl_url_get) url_get = library.function("curl_url_get");
  decltype(&curl_url_strerror) url_strerror = library.function("curl_url_strerror");
  decltype(&curl_free) free = library.function("curl_free");
};

/// Opens the library at the first call.
inline const Libcurl& curl() {
  static const Libcurl functions;
  return functions;
}

}  // namespace taper::download

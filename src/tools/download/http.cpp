#include "tools/download/http.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <exception>
#include <memory>
#include <thread>
#include <utility>

#include "base/check.h"
#include "tools/download/libcurl.h"
#include "tools/download/settings.h"
#include "tools/download/url.h"
#include "tools/text/text.h"

namespace taper::download {
namespace {

constexpr int kMostRedirects = 20;
constexpr long kPatienceSeconds = 30;
constexpr size_t kLongestRefusal = 16 << 10;
constexpr int kMostRetries = 5;
constexpr double kLongestWaitSeconds = 60;

/// What names this version of the file, or "".
std::string version_in(const Response& response) {
  const std::string tag = response.header("etag");
  return tag.empty() || tag.starts_with("W/") ? response.header("last-modified") : tag;
}

/// How long to wait before asking again, or nothing if that would not help.
std::optional<double> retry_delay(const Response& response, double backoff) {
  const std::string asked = response.header("retry-after");
  if (response.status != 408 && response.status != 429 && (response.status != 503 || asked.empty()))
    return std::nullopt;
  unsigned seconds = 0;
  // It may also be a date, which this machine's clock may disagree with.
  if (std::from_chars(asked.data(), asked.data() + asked.size(), seconds).ec != std::errc())
    return backoff;
  return seconds <= kLongestWaitSeconds ? std::optional<double>(seconds) : std::nullopt;
}

/// What one attempt at a request learns for the next.
struct Attempt {
  /// The version of the bytes that the file has so far. Unless it is "", only the rest is asked
  /// for.
  std::string version;
  bool decodes = true;
};

/// One request and its response.
class Exchange {
 public:
  Exchange(PartialFile& file, const Transfer::Observer& observer, Attempt attempt)
      : file_(file), observer_(observer), attempt_(std::move(attempt)) {
    if (handle_ == nullptr) fail(ErrorKind::Io, "libcurl failed to start");
    set(CURLOPT_USERAGENT, "taper/" TAPER_VERSION);
    // An object's key may hold `..`.
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
    set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_WRITEFUNCTION, &on_data);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &on_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  CURLcode perform(const Request& request) {
    set(CURLOPT_URL, request.url.c_str());
    trust(request.ca_bundle);
    present(request.credentials);
    // This asks for no compression, but has libcurl undo that of a file which is stored so.
    if (attempt_.decodes) set(CURLOPT_ACCEPT_ENCODING, "identity");
    if (attempt_.version.empty()) file_.clear();
    offset_ = file_.size();
    if (offset_ > 0) set(CURLOPT_RANGE, fmt::format("{}-", offset_).c_str());
    const CURLcode code = curl().easy_perform(handle_.get());
    if (failure_) std::rethrow_exception(failure_);
    read_headers();
    if (const char* target = info<char*>(CURLINFO_REDIRECT_URL))
      response_.redirect = escape_forbidden(target);
    return response_.refusal.size() < kLongestRefusal ? code : CURLE_OK;
  }

  const Response& response() const { return response_; }

  void check(CURLcode code) const {
    if (code == CURLE_OK) return;
    throw Error(ErrorKind::Io, message_[0] != '\0' ? message_.data() : curl().easy_strerror(code),
                "",
                code == CURLE_PEER_FAILED_VERIFICATION
                    ? "to trust a private authority, set SSL_CERT_FILE to its certificate"
                    : "");
  }

 private:
  void set(CURLoption option, auto value) {
    check(curl().easy_setopt(handle_.get(), option, value));
  }

  template <typename Value>
  Value info(CURLINFO which) const {
    Value value{};
    check(curl().easy_getinfo(handle_.get(), which, &value));
    return value;
  }

  curl_header* next_header(curl_header* previous) const {
    return curl().easy_nextheader(handle_.get(), CURLH_HEADER, -1, previous);
  }

  /// Once all headers have come, they decide what the body is.
  void read_headers() {
    if (response_.status != 0) return;
    response_.status = info<long>(CURLINFO_RESPONSE_CODE);
    for (curl_header* header = next_header(nullptr); header != nullptr;
         header = next_header(header))
      response_.headers[text::lowered(header->name)] = header->value;
    if (response_.status == 200) {
      file_.clear();
      offset_ = 0;
    }
    response_.has_file = response_.status == 200 || (response_.status == 206 && is_the_rest());
  }

  bool is_the_rest() const {
    const std::string range = response_.header("content-range");
    uint64_t total = 0;
    std::from_chars(range.data() + range.find('/') + 1, range.data() + range.size(), total);
    return offset_ > 0 && version_in(response_) == attempt_.version &&
           range == fmt::format("bytes {}-{}/{}", offset_, total - 1, total);
  }

  /// The curl command reads these variables, but the library does not.
  void trust(const std::string& ca_bundle) {
    const std::string file =
        ca_bundle.empty() ? environment({"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) : ca_bundle;
    const std::string folder = environment({"SSL_CERT_DIR"});
    if (!file.empty()) set(CURLOPT_CAINFO, file.c_str());
    if (!folder.empty()) set(CURLOPT_CAPATH, folder.c_str());
  }

  void present(const Credentials& credentials) {
    const auto require_one_line = [](const std::string& text) {
      if (text.find_first_of("\r\n") != std::string::npos)
        fail(ErrorKind::InvalidArgument, "a token or key has a line break in it");
    };
    for (const std::string& header : credentials.headers) {
      require_one_line(header);
      curl_slist* longer = curl().slist_append(headers_.get(), header.c_str());
      if (longer == nullptr) throw std::bad_alloc();
      if (headers_ == nullptr) headers_.reset(longer);
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
    if (const std::optional<Signing>& signing = credentials.signing) {
      require_one_line(signing->key_id);
      set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", signing->region).c_str());
      set(CURLOPT_USERNAME, signing->key_id.c_str());
      set(CURLOPT_PASSWORD, signing->secret.c_str());
    }
  }

  /// An exception must not pass through libcurl, so it is kept for `perform` to throw.
  bool attempt(const auto& action) {
    try {
      action();
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }

  static size_t on_data(const char* data, size_t /*one*/, size_t size, Exchange* self) {
    std::string& refusal = self->response_.refusal;
    const bool is_kept = self->attempt([&] {
      self->read_headers();
      if (self->response_.has_file) {
        self->file_.append(data, size);
      } else {
        refusal.append(data, size);
      }
    });
    return is_kept && refusal.size() < kLongestRefusal ? size : 0;
  }

  static int on_progress(Exchange* self, curl_off_t total, curl_off_t received,
                         curl_off_t /*to_upload*/, curl_off_t /*uploaded*/) {
    const bool goes_on = self->attempt([&] {
      const bool is_file = self->response_.has_file;
      self->observer_(self->offset_ + (is_file ? received : 0),
                      is_file && total > 0 ? self->offset_ + total : 0);
    });
    return goes_on ? 0 : 1;
  }

  PartialFile& file_;
  const Transfer::Observer& observer_;
  Attempt attempt_;
  int64_t offset_ = 0;  ///< Of the body, in the file.
  Response response_;
  std::exception_ptr failure_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl().slist_free_all};
  // Last, since it refers to the others until it is closed.
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl().easy_init(), curl().easy_cleanup};
};

std::string_view meaning_of(long status) {
  switch (status) {
    case 401: return "it wants credentials";
    case 403: return "access is denied";
    case 404: return "there is no such file";
    case 429: return "it has had too many requests";
    default: return status >= 500 ? "it failed, so try again later" : "";
  }
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Response Transfer::send(const Request& request) const {
  Url::parse(request.url);  // libcurl would also take file:// and a score of others.
  Attempt attempt;
  bool can_resume = false;
  int64_t furthest = 0;
  for (int retries = 0;; ++retries) {
    Exchange exchange(file_, observer_, attempt);
    const CURLcode code = exchange.perform(request);
    const Response& response = exchange.response();
    // Stores give back whatever an object was uploaded with, such as "UTF-8" or "aws-chunked".
    if (code == CURLE_BAD_CONTENT_ENCODING && std::exchange(attempt.decodes, false)) continue;
    if (file_.size() > furthest) {
      furthest = file_.size();
      retries = 0;
    }

    const double backoff = std::ldexp(0.5, retries);
    std::optional<double> delay = retry_delay(response, backoff);
    if (response.has_file) {
      can_resume = !version_in(response).empty();
      // A range counts the bytes as they are stored, and those are gone once decoded.
      attempt.version = response.header("content-encoding").empty() ? version_in(response) : "";
    } else if (!attempt.version.empty() && (response.status == 206 || response.status == 416)) {
      attempt.version.clear();  // The file has changed.
      delay = 0;
    }
    if (code != CURLE_OK && can_resume && !delay) delay = retries == 0 ? 0 : backoff;
    if (!delay || retries == kMostRetries) {
      exchange.check(code);
      return response;
    }
    wait(*delay);
  }
}

void Transfer::wait(double seconds) const {
  constexpr std::chrono::milliseconds kStep(100);
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (std::chrono::steady_clock::now() < end) {
    observer_(file_.size(), 0);
    std::this_thread::sleep_for(kStep);
  }
}

// libcurl can follow redirects by itself, but would pass S3's session token on to any host.
Response Transfer::follow(Request request, Response response) const {
  for (int count = 0; !response.redirect.empty(); ++count) {
    if (count == kMostRedirects)
      fail(ErrorKind::Io, "it was redirected more than {} times", kMostRedirects);
    const Url from = Url::parse(request.url);
    const Url to = Url::parse(response.redirect);
    if (from.scheme == "https" && to.scheme != "https") {
      fail(ErrorKind::Io, "it was redirected to {}, which is not encrypted",
           without_secrets(response.redirect));
    }
    if (!to.has_origin_of(from)) request.credentials = {};
    request.url = response.redirect;
    response = send(request);
  }
  return response;
}

void reject(const Response& response, const std::string& reason, const std::string& help) {
  const std::string_view why = reason.empty() ? meaning_of(response.status) : reason;
  throw Error(
      ErrorKind::Io,
      fmt::format("the server answered {}{}{}", response.status, why.empty() ? "" : ": ", why), "",
      help);
}

}  // namespace taper::download

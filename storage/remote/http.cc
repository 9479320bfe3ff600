#include "storage/remote/http.h"

#include <curl/curl.h>

#include <algorithm>

#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::storage {
namespace {

constexpr size_t kMaxIdleHandles = 16;
constexpr uint64_t kMaxErrorBytes = 64 * kKiB;
// A connection that is slower than this, for this long, is given up for a new one.
constexpr long kMinBytesPerSecond = 1024;
constexpr std::chrono::seconds kMaxStall(15);
// So is one that takes that long, and then is slower than this for the most that it could carry.
constexpr uint64_t kMinMeanBytesPerSecond = 32 * kKiB;

struct Exchange {
  CURL* handle;
  const HttpRequest& request;
  Transfer& transfer;
  HttpAnswer answer;
};

size_t Receive(char* data, size_t /*one*/, size_t size, void* context) {
  Exchange& exchange = *static_cast<Exchange*>(context);
  HttpAnswer& answer = exchange.answer;
  curl_easy_getinfo(exchange.handle, CURLINFO_RESPONSE_CODE, &answer.code);
  const uint64_t limit = answer.code < 300 ? exchange.request.max_answer_bytes : kMaxErrorBytes;
  answer.too_long = answer.body.size() + size > limit;
  if (answer.too_long) return 0;
  answer.body.append(data, size);
  exchange.transfer.received_bytes += size;
  return size;
}

int KeepGoing(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<Exchange*>(context)->transfer.Tick().ok() ? 0 : 1;
}

bool IsPermanent(CURLcode code) {
  return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
         code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL;
}

}  // namespace

SignedHttp::SignedHttp(S3Options options) : options_(std::move(options)) {
  static const bool ready = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
  SNAPVM_CHECK(ready);
}

StatusOr<HttpAnswer> SignedHttp::Send(const HttpRequest& request, Transfer& transfer) {
  Handle handle = TakeHandle();
  CURL* const curl = handle.get();
  Configure(curl, Cat(options_.url, "/", request.path), transfer.retry_timeout());

  // Older releases of libcurl neither add the hash nor sign the body without it.
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(
          nullptr, Cat("x-amz-content-sha256: ", Sha256Hex(request.body.value_or(""))).c_str()),
      curl_slist_free_all);
  SNAPVM_CHECK(headers != nullptr);
  const auto add = [&](const std::string& line) {
    SNAPVM_CHECK(curl_slist_append(headers.get(), line.c_str()) != nullptr);
  };
  if (!request.header.empty()) add(request.header);
  if (!options_.session_token.empty()) add("x-amz-security-token: " + options_.session_token);
  if (request.body) {
    add("content-type: application/octet-stream");
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t(request.body->size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body->data());
  }
  Exchange exchange{curl, request, transfer};
  char cause[CURL_ERROR_SIZE] = "";
  const uint64_t most_bytes = request.body.value_or("").size() + request.max_answer_bytes;
  curl_easy_setopt(curl, CURLOPT_TIMEOUT,
                   static_cast<long>(kMaxStall.count() + most_bytes / kMinMeanBytesPerSecond));
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, KeepGoing);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = curl_easy_perform(curl);
  curl_off_t sent_bytes = 0;
  curl_easy_getinfo(curl, CURLINFO_SIZE_UPLOAD_T, &sent_bytes);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &exchange.answer.code);
  transfer.sent_bytes += sent_bytes;
  curl_easy_reset(curl);  // It keeps its connection, and forgets all that it was lent.
  if (const MutexLock lock(mutex_); idle_.size() < kMaxIdleHandles) {
    idle_.push_back(std::move(handle));
  }
  if (code == CURLE_OK || exchange.answer.too_long) return std::move(exchange.answer);
  RETURN_IF_ERROR(transfer.Tick());
  return Error(IsPermanent(code) ? v1::REMOTE_REFUSED : v1::REMOTE_UNREACHABLE,
               Printable(cause[0] != '\0' ? cause : curl_easy_strerror(code)));
}

SignedHttp::Handle SignedHttp::TakeHandle() {
  const MutexLock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(curl_easy_init(), curl_easy_cleanup);
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  SNAPVM_CHECK(handle != nullptr);
  return handle;
}

void SignedHttp::Configure(void* handle, const std::string& url, Duration retry_timeout) const {
  const long stall_seconds = std::clamp(std::chrono::ceil<std::chrono::seconds>(retry_timeout),
                                        std::chrono::seconds(1), kMaxStall)
                                 .count();
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "snapvm");
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, stall_seconds);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, kMinBytesPerSecond);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, stall_seconds);
  curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, Cat("aws:amz:", options_.region, ":s3").c_str());
  curl_easy_setopt(handle, CURLOPT_USERNAME, options_.access_key_id.c_str());
  curl_easy_setopt(handle, CURLOPT_PASSWORD, options_.secret_access_key.c_str());
  if (options_.ca_certificates.empty()) return;
  std::string pem = options_.ca_certificates;
  curl_blob authorities{pem.data(), pem.size(), CURL_BLOB_COPY};
  curl_easy_setopt(handle, CURLOPT_CAINFO_BLOB, &authorities);
  curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
}

}  // namespace snapvm::storage

// Signed HTTP requests to an S3 server, one attempt each. Only this part knows libcurl.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "storage/remote/bucket.h"

namespace snapvm::storage {

struct HttpRequest {
  std::string path;                      // Under the options' URL.
  std::string header;                    // One more, or empty.
  std::optional<std::string_view> body;  // With one it is a PUT, and otherwise a GET.
  uint64_t max_answer_bytes = 0;
};

struct HttpAnswer {
  long code = 0;
  std::string body;
  bool too_long = false;
};

// Follows no redirect, and keeps connections open between requests. Thread-safe.
class SignedHttp {
 public:
  explicit SignedHttp(S3Options options);

  // With no answer: REMOTE_UNREACHABLE if another attempt may get one, and else REMOTE_REFUSED.
  StatusOr<HttpAnswer> Send(const HttpRequest& request, Transfer& transfer);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle TakeHandle();
  void Configure(void* handle, const std::string& url, Duration retry_timeout) const;

  const S3Options options_;

  Mutex mutex_;
  std::vector<Handle> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::storage

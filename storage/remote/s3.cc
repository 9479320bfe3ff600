// A Bucket on S3's protocol: what its answers mean, and when to try again.

#include <algorithm>
#include <thread>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "storage/remote/http.h"

namespace snapvm::storage {
namespace {

constexpr std::chrono::milliseconds kFirstPause(50);
constexpr std::chrono::seconds kLongestPause(4);

// The text of an element of an error's XML. It is only shown, or compared with a fixed word.
std::string ElementOf(std::string_view xml, std::string_view name) {
  const size_t tag = xml.find(Cat("<", name, ">"));
  if (tag == std::string_view::npos) return "";
  const std::string_view rest = xml.substr(tag + name.size() + 2);
  return Printable(rest.substr(0, rest.find('<')), 200);
}

std::string Describe(const HttpAnswer& answer) {
  const std::string code = ElementOf(answer.body, "Code");
  const std::string message = ElementOf(answer.body, "Message");
  return Cat("HTTP ", answer.code, code.empty() ? "" : " ", code, message.empty() ? "" : ": ",
             message);
}

// 409 is the answer to a conditional write that met another.
bool IsTransient(const HttpAnswer& answer) {
  return (answer.code >= 500 && answer.code != 501) || answer.code == 408 || answer.code == 409 ||
         answer.code == 429 ||
         (answer.code == 400 && ElementOf(answer.body, "Code") == "RequestTimeout");
}

// A proxy or a wrong address answers 404 too, and must not pass for the end of a ledger.
bool IsMissing(const HttpAnswer& answer) {
  return answer.code == 404 && ElementOf(answer.body, "Code") == "NoSuchKey";
}

// At random from half of `pause` to all of it, so that hosts do not come back together.
Status SleepWithJitter(Duration pause, Deadline latest, Transfer& transfer) {
  const int share = 256 + static_cast<unsigned char>(RandomBytes(1)[0]);
  const Deadline end = std::min(latest, After(pause * share / 512));
  while (Clock::now() < end) {
    std::this_thread::sleep_until(std::min(end, After(kFirstPause)));
    RETURN_IF_ERROR(transfer.Tick());
  }
  return OkStatus();
}

class S3Bucket final : public Bucket {
 public:
  explicit S3Bucket(S3Options options) : url_(options.url), http_(std::move(options)) {}

  StatusOr<std::optional<std::string>> Read(const std::string& path, uint64_t max_bytes,
                                            Transfer& transfer) override {
    ASSIGN_OR_RETURN(HttpAnswer answer,
                     Send({.path = path, .max_answer_bytes = max_bytes}, transfer));
    if (IsMissing(answer)) return std::nullopt;
    if (answer.code != 200) return Refusal(answer, "read", path);
    if (answer.too_long) return BucketDamaged(path, Cat("has more than ", FormatSize(max_bytes)));
    return std::move(answer.body);
  }

  StatusOr<std::string> ReadPart(const std::string& path, Extent part,
                                 Transfer& transfer) override {
    const HttpRequest request{.path = path,
                              .header = Cat("range: bytes=", part.offset, "-", part.end() - 1),
                              .max_answer_bytes = part.size};
    ASSIGN_OR_RETURN(HttpAnswer answer, Send(request, transfer));
    if (IsMissing(answer)) return BucketDamaged(path, "is missing");
    if (answer.code != 206 && answer.code != 200 && answer.code != 416) {
      return Refusal(answer, "read", path);
    }
    if (answer.code != 416 && !answer.too_long && answer.body.size() == part.size) {
      return std::move(answer.body);
    }
    return BucketDamaged(path, answer.too_long ? "is not served in parts" : "is too short");
  }

  StatusOr<bool> Create(const std::string& path, std::string_view content,
                        Transfer& transfer) override {
    ASSIGN_OR_RETURN(const HttpAnswer answer, Send({path, "if-none-match: *", content}, transfer));
    if (answer.code == 200 || answer.code == 412) return answer.code == 200;
    return Refusal(answer, "write", path);
  }

 private:
  StatusOr<HttpAnswer> Send(const HttpRequest& request, Transfer& transfer) {
    const Deadline give_up = After(transfer.retry_timeout());
    for (Duration pause = kFirstPause;; pause = std::min<Duration>(2 * pause, kLongestPause)) {
      RETURN_IF_ERROR(transfer.Tick());
      StatusOr<HttpAnswer> answer = http_.Send(request, transfer);
      if (answer.ok() ? !IsTransient(*answer)
                      : ReasonOf(answer.status()) != v1::REMOTE_UNREACHABLE) {
        transfer.SetWarning("");
        if (ReasonOf(answer.status()) != v1::REMOTE_REFUSED) return answer;
        return Annotate(answer.status(), Cat("cannot use ", url_));
      }
      const std::string cause = answer.ok() ? Describe(*answer) : Cat(answer.status().message());
      if (Clock::now() >= give_up) {
        return Error(v1::REMOTE_UNREACHABLE,
                     Cat("cannot reach ", url_, ", after trying for ",
                         FormatDuration(transfer.retry_timeout()), ": ", cause));
      }
      transfer.SetWarning(Cat("Trying again: ", cause));
      RETURN_IF_ERROR(SleepWithJitter(pause, give_up, transfer));
    }
  }

  Status Refusal(const HttpAnswer& answer, const char* verb, const std::string& path) const {
    const char* advice = answer.code == 403       ? "; check the credentials and what they may do"
                         : answer.code == 404     ? "; check the URL, and that the bucket exists"
                         : answer.code / 100 == 3 ? "; check the URL and the region"
                                                  : "";
    return Error(v1::REMOTE_REFUSED,
                 Cat("cannot ", verb, " ", url_, "/", path, " (", Describe(answer), ")", advice));
  }

  const std::string url_;
  SignedHttp http_;
};

bool IsMadeOf(std::string_view text, std::string_view others) {
  return std::ranges::all_of(
      text, [&](char c) { return absl::ascii_isalnum(c) || others.find(c) != others.npos; });
}

// Only characters that a signature takes as they are, so that no server can encode them otherwise.
Status CheckUrl(std::string_view url) {
  const size_t host = url.starts_with("https://") ? 8 : url.starts_with("http://") ? 7 : 0;
  const std::string_view rest = url.substr(host);
  const size_t slash = std::min(rest.find('/'), rest.size());
  const std::string path = Cat(rest.substr(slash), "/");
  if (rest.find('@') != rest.npos) {
    return Error(v1::INVALID_REQUEST, "the URL must not hold credentials");
  }
  if (host > 0 && slash > 0 && url.size() <= kKiB && IsMadeOf(rest.substr(0, slash), "-._:[]") &&
      IsMadeOf(path, "-._~/") && path.find("//") == path.npos && path.find("/.") == path.npos) {
    return OkStatus();
  }
  return Error(v1::INVALID_REQUEST,
               Cat(Quoted(url), " is not a bucket's URL; write https://HOST/BUCKET[/PREFIX], with ",
                   "only letters, digits, '-', '.', '_' and '~' in the path"));
}

Status CheckCredential(std::string_view what, std::string_view text, size_t min_bytes) {
  if (text.size() >= min_bytes && text.size() <= 8 * kKiB &&
      std::ranges::all_of(text, absl::ascii_isgraph)) {
    return OkStatus();
  }
  return Error(v1::INVALID_REQUEST,
               Cat(what, " must be 1 to 8,192 printable ASCII characters, with no space"));
}

}  // namespace

StatusOr<std::unique_ptr<Bucket>> OpenS3(S3Options options) {
  RETURN_IF_ERROR(CheckUrl(options.url));
  if (options.region.empty() || options.region.size() > 63 || !IsMadeOf(options.region, "-_")) {
    return Error(v1::INVALID_REQUEST,
                 Cat(Quoted(options.region), " is not a region; write it like us-east-1"));
  }
  RETURN_IF_ERROR(CheckCredential("the access key's id", options.access_key_id, 1));
  RETURN_IF_ERROR(CheckCredential("the access key's secret", options.secret_access_key, 1));
  RETURN_IF_ERROR(CheckCredential("the session token", options.session_token, 0));
  if (options.ca_certificates.size() > kMiB) {
    return Error(v1::LIMIT_EXCEEDED, "the certificates are more than the limit of 1 MiB");
  }
  return std::make_unique<S3Bucket>(std::move(options));
}

}  // namespace snapvm::storage

// Reading the host out of each request of plain HTTP.

#include <algorithm>
#include <deque>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "server/net/host_filter.h"
#include "server/net/http_reader.h"

namespace snapvm::server::net {
namespace {

// With more than this unanswered, a connection goes on but cannot be upgraded.
constexpr size_t kMaxPipelined = 1024;

std::string_view WithoutPort(std::string_view authority) {
  const size_t last = authority.find_last_not_of("0123456789");
  return last != std::string_view::npos && last > 0 && authority[last] == ':'
             ? authority.substr(0, last)
             : authority;
}

// Whether the protocol after the upgrade could name hosts of its own.
bool HidesHosts(std::string_view upgrade) {
  const std::string lower = absl::AsciiStrToLower(ToAbsl(upgrade));
  return absl::StrContains(lower, "h2") || absl::StrContains(lower, "http") ||
         absl::StrContains(lower, "tls");
}

// It reads the answers too, since only the server can say that the connection is no longer HTTP.
class HttpHostFilter final : public HostFilter {
 public:
  explicit HttpHostFilter(HostCheck check) : check_(std::move(check)) {}

  Status FromGuest(std::string_view bytes, std::string& passed) override {
    while (!bytes.empty() && !upgraded_) {
      ASSIGN_OR_RETURN(std::optional<HttpHead> head, requests_.Read(bytes, &passed));
      if (!head) continue;
      RETURN_IF_ERROR(TakeRequest(*head));
      passed += head->Text();
    }
    passed += bytes;
    return OkStatus();
  }

  void FromServer(std::string_view bytes) override {
    while (!bytes.empty() && following_answers_) {
      const StatusOr<std::optional<HttpHead>> read = answers_.Read(bytes, nullptr);
      const std::optional<HttpHead> head = read.value_or(std::nullopt);
      following_answers_ = read.ok() && (!head || TakeAnswer(*head));
    }
  }

  Protocol protocol() const override { return Protocol::kHttp; }

 private:
  enum class Asked { kPlain, kHeadOnly, kUpgrade };

  Status TakeRequest(HttpHead& head) {
    const std::vector<std::string> words = absl::StrSplit(head.first_line, ' ');
    if (words.size() != 3 || words[0].empty() || absl::StrContains(head.first_line, '\t') ||
        !std::all_of(words[0].begin(), words[0].end(), IsTokenCharacter) ||
        (words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0")) {
      return absl::InvalidArgumentError("its HTTP request does not begin METHOD TARGET HTTP/1.x");
    }
    if (absl::EqualsIgnoreCase(words[0], "CONNECT")) {
      return absl::PermissionDeniedError(
          Cat("it asked for a tunnel to ", Quoted(words[1]), "; connect without a proxy"));
    }
    RETURN_IF_ERROR(CheckTarget(words[1]));
    const std::vector<std::string_view> hosts = head.Values("host");
    if (hosts.empty()) RETURN_IF_ERROR(check_(""));
    for (const std::string_view host : hosts) RETURN_IF_ERROR(check_(WithoutPort(host)));
    if (words[2] == "HTTP/1.0" && !head.Values("transfer-encoding").empty()) {
      return absl::InvalidArgumentError("its HTTP/1.0 has a Transfer-Encoding");
    }
    RETURN_IF_ERROR(requests_.ExpectBody(head).status());

    // An upgrade is only an offer, so a client goes on without it.
    const std::vector<std::string_view> offers = head.Values("upgrade");
    const bool head_only = absl::EqualsIgnoreCase(words[0], "HEAD");
    const bool upgrade =
        !head_only && !offers.empty() && std::none_of(offers.begin(), offers.end(), HidesHosts);
    if (!upgrade) head.Remove("upgrade");
    // Servers differ on whether "head" is answered with a body. After a wrong guess, content that
    // the guest chose would be read as the server's answers.
    if (head_only && words[0] != "HEAD") following_answers_ = false;
    if (unanswered_.size() == kMaxPipelined) following_answers_ = false;
    if (!following_answers_) return OkStatus();
    const Asked plain = head_only ? Asked::kHeadOnly : Asked::kPlain;
    unanswered_.push_back(upgrade ? Asked::kUpgrade : plain);
    return OkStatus();
  }

  // A host in the target overrides the one in Host.
  Status CheckTarget(std::string_view target) const {
    if (target.starts_with('/') || target == "*") return OkStatus();
    for (const std::string_view scheme : {"http://", "https://", "ws://"}) {
      if (!absl::StartsWithIgnoreCase(ToAbsl(target), ToAbsl(scheme))) continue;
      target.remove_prefix(scheme.size());
      return check_(WithoutPort(target.substr(0, target.find('/'))));
    }
    return absl::InvalidArgumentError("its HTTP request is for neither a path nor a URL");
  }

  // Returns whether another answer can be found after this one.
  bool TakeAnswer(const HttpHead& head) {
    if (unanswered_.empty() || !head.first_line.starts_with("HTTP/1.")) return false;
    const std::string status = head.first_line.substr(head.first_line.find(' ') + 1, 3);
    const Asked asked = unanswered_.front();
    if (status == "101") {
      upgraded_ = asked == Asked::kUpgrade && requests_.between_messages();
      return false;
    }
    if (status.starts_with('1')) return true;
    unanswered_.pop_front();
    if (asked == Asked::kHeadOnly || status == "204" || status == "304") return true;
    return answers_.ExpectBody(head).value_or(false);
  }

  const HostCheck check_;
  HttpReader requests_;
  HttpReader answers_;
  std::deque<Asked> unanswered_;
  bool following_answers_ = true;
  bool upgraded_ = false;
};

}  // namespace

std::unique_ptr<HostFilter> MakeHttpHostFilter(HostCheck check) {
  return std::make_unique<HttpHostFilter>(std::move(check));
}

}  // namespace snapvm::server::net

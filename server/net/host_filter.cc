// Telling from a connection's first bytes what it speaks.

#include "server/net/host_filter.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "server/net/http_reader.h"

namespace snapvm::server::net {
namespace {

using Protocol = HostFilter::Protocol;

constexpr size_t npos = std::string_view::npos;
constexpr char kSpaces[] = " \t\r\n\v\f";
constexpr size_t kMaxSshGreetingBytes = 255;

// For bytes that begin with the type of a TLS record.
Protocol RecogniseRecord(std::string_view start) {
  if (start.size() >= 2 && start[1] == 3) return Protocol::kTls;
  // Some servers ignore the version of the record that holds a ClientHello.
  if (start.size() < 6) return Protocol::kUnknown;
  return start[0] == kTlsHandshake && start[5] == 1 ? Protocol::kTls : Protocol::kOther;
}

// Takes for HTTP whatever a lenient server might, and does so before that server could act on it.
Protocol RecogniseText(std::string_view start) {
  const bool overlong = start.size() > kMaxHeadBytes;
  const Protocol if_unfinished = overlong ? Protocol::kHttp : Protocol::kUnknown;
  const size_t first = start.find_first_not_of(kSpaces);
  if (first == npos) return if_unfinished;
  const size_t end = start.find('\n', first);
  const std::string line = absl::AsciiStrToLower(ToAbsl(start.substr(first, end - first)));
  const size_t gap = std::find_if_not(line.begin(), line.end(), IsTokenCharacter) - line.begin();
  if (gap == line.size()) return end != npos || overlong ? Protocol::kOther : Protocol::kUnknown;
  if (!absl::ascii_isspace(line[gap])) return Protocol::kOther;

  for (size_t at = line.find("http/"); at != npos; at = line.find("http/", at + 1)) {
    if (absl::ascii_isspace(line[at - 1])) return Protocol::kHttp;
  }
  // HTTP/0.9 has no version.
  const size_t target = line.find_first_not_of(kSpaces, gap);
  if (line.substr(0, gap) == "get" && target != npos &&
      (line[target] == '/' || line.find("://") != npos)) {
    return Protocol::kHttp;
  }
  return end != npos ? Protocol::kOther : if_unfinished;
}

Protocol Recognise(std::string_view start) {
  const bool record = !start.empty() && start[0] >= 20 && start[0] <= 24;
  return record ? RecogniseRecord(start) : RecogniseText(start);
}

// A lenient server of HTTP takes any word for a method, "SSH-(" too.
bool IsSshGreeting(std::string_view start) {
  const size_t end = start.find('\n');
  return start.starts_with("SSH-") && end < kMaxSshGreetingBytes &&
         absl::AsciiStrToLower(ToAbsl(start.substr(0, end))).find("http/") == npos;
}

class AnyHostFilter final : public HostFilter {
 public:
  AnyHostFilter(uint16_t port, HostCheck check)
      : web_port_(port == 80 || port == 443), check_(std::move(check)) {}

  Status FromGuest(std::string_view bytes, std::string& passed) override {
    if (protocol_ != Protocol::kUnknown) return Pass(bytes, passed);
    start_ += bytes;
    protocol_ = Recognise(start_);
    if (protocol_ == Protocol::kUnknown) {
      // The guest may be waiting for an answer to just this, in a protocol that we do not know.
      if (!web_port_) {
        passed += bytes;
        passed_early_ = start_.size();
      }
      return OkStatus();
    }
    RETURN_IF_ERROR(Choose());
    return Pass(std::exchange(start_, {}), passed);
  }

  void FromServer(std::string_view bytes) override {
    // No server of TLS or HTTP/1 speaks first. One of HTTP/2 may.
    if (!web_port_ && protocol_ == Protocol::kUnknown && start_.empty())
      protocol_ = Protocol::kOther;
    if (chosen_ != nullptr) chosen_->FromServer(bytes);
  }

  Protocol protocol() const override { return protocol_; }

 private:
  Status Choose() {
    if (protocol_ == Protocol::kHttp && start_.starts_with("PRI * HTTP/")) {
      return Unscreened("HTTP/2 without TLS hides the host that it asks for; use HTTP/1.1 or TLS");
    }
    if (protocol_ == Protocol::kTls) chosen_ = MakeTlsHostFilter(check_);
    if (protocol_ == Protocol::kHttp) chosen_ = MakeHttpHostFilter(check_);
    // Here one server is likely to hold many names, and nothing may slip by as an unknown protocol.
    if (chosen_ != nullptr || !web_port_ || IsSshGreeting(start_)) return OkStatus();
    return Unscreened("on ports 80 and 443, a name is reached only by TLS, HTTP or SSH");
  }

  Status Unscreened(const char* objection) const {
    return check_("").ok() ? OkStatus() : absl::InvalidArgumentError(objection);
  }

  Status Pass(std::string_view bytes, std::string& passed) {
    const size_t before = passed.size();
    Status status;
    if (chosen_ != nullptr) {
      status = chosen_->FromGuest(bytes, passed);
    } else {
      passed += bytes;
    }
    const size_t twice = std::min(passed_early_, passed.size() - before);
    passed.erase(before, twice);
    passed_early_ -= twice;
    return status;
  }

  const bool web_port_;
  const HostCheck check_;
  Protocol protocol_ = Protocol::kUnknown;
  std::string start_;  // All that the guest has sent, while the protocol is unknown.
  size_t passed_early_ = 0;
  std::unique_ptr<HostFilter> chosen_;
};

class PassThroughFilter final : public HostFilter {
 public:
  Status FromGuest(std::string_view bytes, std::string& passed) override {
    if (protocol_ == Protocol::kUnknown && !bytes.empty()) {
      protocol_ = bytes[0] == kTlsHandshake ? Protocol::kTls : Protocol::kHttp;
    }
    passed += bytes;
    return OkStatus();
  }
  void FromServer(std::string_view /*bytes*/) override {}
  Protocol protocol() const override { return protocol_; }

 private:
  Protocol protocol_ = Protocol::kUnknown;
};

}  // namespace

std::unique_ptr<HostFilter> MakePassThroughFilter() {
  return std::make_unique<PassThroughFilter>();
}

std::unique_ptr<HostFilter> MakeHostFilter(uint16_t port, HostCheck check) {
  return std::make_unique<AnyHostFilter>(port, std::move(check));
}

}  // namespace snapvm::server::net

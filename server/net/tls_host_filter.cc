// Reading the server name out of TLS.

#include <optional>

#include "server/net/bytes.h"
#include "server/net/host_filter.h"

namespace snapvm::server::net {
namespace {

constexpr uint32_t kHandshakeRecord = 22;
constexpr uint32_t kClientHello = 1;
constexpr uint32_t kServerNameExtension = 0;
constexpr size_t kMaxHelloBytes = 64 << 10;  // With the records' headers.

// A ServerHello with this in place of its random bytes asks for another ClientHello (RFC 8446).
constexpr size_t kRandomOffset = 11;
constexpr std::string_view kRetryRandom =
    "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
    "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";

Status MalformedHello() { return absl::InvalidArgumentError("its TLS ClientHello is malformed"); }

// Empty if there is none. Of two, a server might take either, so that is an error.
StatusOr<std::string_view> ServerNameOf(std::string_view hello) {
  Reader in(hello);
  in.Bytes(2 + 32);  // The version and the random bytes.
  in.Counted(1);     // The session.
  in.Counted(2);     // The ciphers.
  in.Counted(1);     // The compression methods.
  Reader extensions(in.rest().empty() ? "" : in.Counted(2));
  std::optional<std::string_view> name;
  while (!extensions.rest().empty()) {
    const uint32_t type = extensions.Number(2);
    Reader extension(extensions.Counted(2));
    if (type != kServerNameExtension) continue;
    Reader names(extension.Counted(2));
    if (name || names.Number(1) != 0) return MalformedHello();
    name = names.Counted(2);
    if (!names.ok() || !names.rest().empty() || !extension.rest().empty()) return MalformedHello();
  }
  if (!in.ok() || !in.rest().empty() || !extensions.ok()) return MalformedHello();
  return name.value_or("");
}

// Until the server has accepted a ClientHello, each handshake record must be part of one.
class TlsHostFilter final : public HostFilter {
 public:
  explicit TlsHostFilter(HostCheck check) : check_(std::move(check)) {}

  Status FromGuest(std::string_view bytes, std::string& passed) override {
    unread_.Append(bytes);
    while (!Settled()) {
      Reader in(unread_.view());
      const uint32_t type = in.Number(1);
      in.Bytes(2);
      const std::string_view content = in.Counted(2);
      if (!in.ok()) return OkStatus();
      const size_t size = unread_.size() - in.rest().size();
      held_ += unread_.view().substr(0, size);
      RETURN_IF_ERROR(TakeRecord(type, content));
      unread_.Drop(size);
      if (hello_.empty()) passed += std::exchange(held_, {});
    }
    passed.append(std::exchange(held_, {})).append(unread_.view());
    unread_.Drop(unread_.size());
    return OkStatus();
  }

  void FromServer(std::string_view bytes) override {
    if (hellos_ == 0) return;
    answer_ += bytes.substr(0, kRandomOffset + kRetryRandom.size() - answer_.size());
  }

  Protocol protocol() const override { return Protocol::kTls; }

 private:
  bool Settled() const {
    if (answer_.size() < kRandomOffset + kRetryRandom.size()) return false;
    return !answer_.ends_with(kRetryRandom) || hellos_ > 1;
  }

  Status TakeRecord(uint32_t type, std::string_view content) {
    if (type != kHandshakeRecord)
      return hellos_ > 0 && hello_.empty() ? OkStatus() : MalformedHello();
    if (content.empty() || held_.size() > kMaxHelloBytes) return MalformedHello();
    hello_ += content;
    Reader in(hello_);
    if (in.Number(1) != kClientHello) return MalformedHello();
    const std::string_view body = in.Counted(3);
    if (!in.ok()) return OkStatus();
    if (!in.rest().empty()) return MalformedHello();
    ASSIGN_OR_RETURN(const std::string_view name, ServerNameOf(body));
    RETURN_IF_ERROR(check_(name));
    hello_ = std::string();
    ++hellos_;
    return OkStatus();
  }

  const HostCheck check_;
  ByteQueue unread_;   // Less than a record.
  std::string held_;   // The records of an unfinished ClientHello.
  std::string hello_;  // Their content.
  uint64_t hellos_ = 0;
  std::string answer_;  // The server's first bytes.
};

}  // namespace

std::unique_ptr<HostFilter> MakeTlsHostFilter(HostCheck check) {
  return std::make_unique<TlsHostFilter>(std::move(check));
}

}  // namespace snapvm::server::net

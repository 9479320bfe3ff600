#include "clients/gateway/http/parser.h"

// Beast asserts on some input that it then rejects.
#define BOOST_DISABLE_ASSERTS
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "absl/strings/match.h"
#include "base/text.h"

namespace snapvm::gateway {

class Parser::Impl {
 public:
  virtual ~Impl() = default;
  virtual StatusOr<bool> Feed(std::string_view& input, std::string& body) = 0;
  virtual Status FeedEnd() = 0;
  virtual bool head_done() const = 0;
  virtual bool done() const = 0;

  MessageHead head;
};

namespace {

namespace beast = boost::beast;
namespace http = beast::http;

Status Malformed(std::string_view cause) {
  return absl::InvalidArgumentError(Cat("malformed HTTP: ", cause));
}

Status HeadTooLarge() {
  return absl::ResourceExhaustedError(Cat("the HTTP headers are past the limit of ",
                                          FormatSize(kMaxHeadBytes), " or ", kMaxHeaderFields,
                                          " fields"));
}

template <bool kIsRequest>
class BeastParser final : public Parser::Impl, private http::basic_parser<kIsRequest> {
 public:
  explicit BeastParser(bool has_no_body) {
    this->header_limit(kMaxHeadBytes);
    this->body_limit(boost::none);
    this->skip(has_no_body);
  }

  StatusOr<bool> Feed(std::string_view& input, std::string& body) override {
    if (input.empty()) return false;
    const bool had_head = head_done();
    body_ = &body;
    beast::error_code error;
    const size_t used = this->put(boost::asio::const_buffer(input.data(), input.size()), error);
    input.remove_prefix(used);
    if (!had_head) head_bytes_ += used;
    const bool needs_more = error == http::error::need_more;
    // Beast limits neither a chunk's extensions nor the trailer.
    if (error == http::error::header_limit || head_bytes_ > kMaxHeadBytes ||
        head.headers.fields().size() > kMaxHeaderFields ||
        (needs_more && input.size() > kMaxHeadBytes)) {
      return HeadTooLarge();
    }
    if (needs_more) return used > 0;
    if (error) return Malformed(error.message());
    if (!had_head && head_done()) RETURN_IF_ERROR(FinishHead());
    return true;
  }

  Status FeedEnd() override {
    beast::error_code error;
    if (head_done()) this->put_eof(error);
    return head_done() && !error ? OkStatus() : Malformed("the message was cut short");
  }

  bool head_done() const override { return this->is_header_done(); }
  bool done() const override { return this->is_done(); }

 private:
  using Text = beast::string_view;
  using Code = beast::error_code;

  Status FinishHead() {
    // Two servers that read any other coding differently would disagree on where a message ends.
    const size_t codings = head.headers.Count("Transfer-Encoding");
    if (codings > 1 || (codings == 1 && !absl::EqualsIgnoreCase(
                                            head.headers.Get("Transfer-Encoding"), "chunked"))) {
      return Malformed("the only Transfer-Encoding that is supported is chunked");
    }
    if (const auto length = this->content_length()) {
      head.body_bytes = *length;
    } else if (this->is_done()) {
      head.body_bytes = 0;
    }
    head.keep_alive = this->keep_alive();
    head.upgrade = this->upgrade();
    return OkStatus();
  }

  void on_request_impl(http::verb, Text method, Text target, int version, Code&) override {
    head.method = method;
    head.target = target;
    head.version = version;
  }
  void on_response_impl(int status, Text, int version, Code&) override {
    head.status = status;
    head.version = version;
  }
  void on_field_impl(http::field, Text name, Text value, Code&) override {
    if (!head_done()) head.headers.Add(name, value);
  }
  size_t on_body_impl(Text data, Code&) override {
    body_->append(data.data(), data.size());
    return data.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text data, Code& error) override {
    return on_body_impl(data, error);
  }
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Code&) override {}
  void on_chunk_header_impl(uint64_t, Text, Code&) override {}
  void on_finish_impl(Code&) override {}

  std::string* body_ = nullptr;
  size_t head_bytes_ = 0;
};

}  // namespace

Parser::Parser(Kind kind) {
  if (kind == Kind::kRequest) {
    impl_ = std::make_unique<BeastParser<true>>(false);
  } else {
    impl_ = std::make_unique<BeastParser<false>>(kind == Kind::kResponseToHead);
  }
}

Parser::~Parser() = default;

StatusOr<bool> Parser::Feed(std::string_view& input, std::string& body) {
  return impl_->Feed(input, body);
}

Status Parser::FeedEnd() { return impl_->FeedEnd(); }
bool Parser::head_done() const { return impl_->head_done(); }
bool Parser::done() const { return impl_->done(); }
const MessageHead& Parser::head() const { return impl_->head; }

std::string StatusLine(int status) {
  const std::string reason = http::obsolete_reason(http::int_to_status(status));
  return Cat("HTTP/1.1 ", status, " ", reason, "\r\n");
}

std::string FormatHeaders(const Headers& headers) {
  std::string text;
  for (auto [name, value] : headers.fields()) {
    std::ranges::replace_if(
        value, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, ' ');
    absl::StrAppend(&text, name, ": ", value, "\r\n");
  }
  return text + "\r\n";
}

std::string Chunk(std::string_view data) {
  return Cat(absl::Hex(data.size()), "\r\n", data, "\r\n");
}

}  // namespace snapvm::gateway

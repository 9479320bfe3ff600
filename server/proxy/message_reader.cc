// MessageReader. This file alone knows Boost.

// One of Beast's assertions fails, harmlessly, on a last chunk that comes in pieces.
#define BOOST_DISABLE_ASSERTS
#include <boost/beast/http/basic_parser.hpp>

#include "base/text.h"
#include "server/net/http_reader.h"
#include "server/proxy/http.h"

namespace snapvm::server::proxy {
namespace {

namespace http = boost::beast::http;
using net::kMaxHeadBytes;

constexpr size_t kMaxHeadFields = 256;

Status Unreadable(std::string_view what) {
  return absl::InvalidArgumentError(Cat("its HTTP has ", what));
}

template <bool kIsRequest>
class BeastReader final : public MessageReader, http::basic_parser<kIsRequest> {
 public:
  explicit BeastReader(bool skip_body) {
    this->header_limit(kMaxHeadBytes);
    this->body_limit(uint64_t{1} << 50);  // Some servers wrap around at 63 bits.
    this->skip(skip_body);
  }

  StatusOr<std::optional<Head>> ReadHead(ByteQueue& input) override {
    ASSIGN_OR_RETURN(const size_t size, FindEndOfHead(input.view()));
    if (size == 0) return std::nullopt;
    ErrorCode error;
    this->put(boost::asio::const_buffer(input.view().data(), size), error);
    if (error || !this->is_header_done())
      return Unreadable(Cat("a bad head (", error.message(), ")"));
    input.Drop(size);
    if (const auto length = this->content_length()) head_.length = *length;
    head_.has_body = !done();
    head_.keep_alive = this->keep_alive();
    RETURN_IF_ERROR(CheckFraming());
    return std::exchange(head_, {});
  }

  Status ReadBody(ByteQueue& input, bool last, std::string& body) override {
    body_ = &body;
    ErrorCode error;
    while (!input.empty() && !done() && !error) {
      input.Drop(this->put(boost::asio::const_buffer(input.view().data(), input.size()), error));
    }
    if (error && error != http::error::need_more) {
      return Unreadable(Cat("a bad body (", error.message(), ")"));
    }
    if (error && input.size() > kMaxHeadBytes) return Unreadable("a trailer of over 64 KiB");
    if (!last || done()) return OkStatus();
    if (!this->need_eof() || this->chunked() || this->content_length()) {
      return Unreadable("a body that breaks off");
    }
    this->put_eof(error);
    return OkStatus();
  }

  bool done() const override { return this->is_done(); }

 private:
  using ErrorCode = boost::beast::error_code;
  using Text = boost::beast::string_view;

  // 0 if it has not come. Beast would wait for ever on bare line feeds, and would join folded
  // lines.
  StatusOr<size_t> FindEndOfHead(std::string_view input) {
    input = input.substr(0, kMaxHeadBytes);
    for (size_t end = 0; (end = input.find('\n', searched_)) != std::string_view::npos;) {
      const std::string_view line = input.substr(line_start_, end - line_start_);
      if (!line.ends_with('\r')) return Unreadable("a line that does not end in CRLF");
      if (kIsRequest && (line[0] == ' ' || line[0] == '\t')) return Unreadable("a folded header");
      if (line.size() == 1) return end + 1;
      if (++lines_ > 1 + kMaxHeadFields) return Unreadable("over 256 header lines");
      line_start_ = searched_ = end + 1;
    }
    searched_ = input.size();
    return input.size() < kMaxHeadBytes ? StatusOr<size_t>(0) : Unreadable("a head of over 64 KiB");
  }

  Status CheckFraming() const {
    const size_t codings = head_.Values("transfer-encoding").size();
    const std::vector<std::string> lengths = head_.Items("content-length");
    if (!kIsRequest && head_.status < 100) return Unreadable("a bad status");
    if (codings > 0 && head_.Items("transfer-encoding") != std::vector<std::string>{"chunked"}) {
      return Unreadable("a Transfer-Encoding other than chunked");
    }
    if (codings > 0 && head_.version_1_0) return Unreadable("chunks in HTTP/1.0");
    // Browsers let a server give the same length twice.
    const bool several = codings > 0 ? !lengths.empty() : kIsRequest && lengths.size() > 1;
    return several ? Unreadable("two lengths for one body") : OkStatus();
  }

  void on_request_impl(http::verb /*verb*/, Text method, Text target, int version,
                       ErrorCode& /*error*/) override {
    head_.method = std::string(method);
    head_.target = std::string(target);
    head_.version_1_0 = version < 11;
  }
  void on_response_impl(int status, Text reason, int version, ErrorCode& /*error*/) override {
    head_.status = status;
    head_.reason = std::string(reason);
    head_.version_1_0 = version < 11;
  }
  void on_field_impl(http::field /*field*/, Text name, Text value, ErrorCode& /*error*/) override {
    if (body_ == nullptr) head_.fields.push_back({std::string(name), std::string(value)});
  }
  size_t on_body_impl(Text data, ErrorCode& /*error*/) override {
    body_->append(data.data(), data.size());
    return data.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, Text data, ErrorCode& error) override {
    return on_body_impl(data, error);
  }
  void on_header_impl(ErrorCode& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/,
                         ErrorCode& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, ErrorCode& /*error*/) override {
  }
  void on_finish_impl(ErrorCode& /*error*/) override {}

  size_t line_start_ = 0;
  size_t searched_ = 0;
  size_t lines_ = 0;
  Head head_;
  std::string* body_ = nullptr;
};

}  // namespace

std::unique_ptr<MessageReader> MessageReader::ForRequest() {
  return std::make_unique<BeastReader<true>>(/*skip_body=*/false);
}

std::unique_ptr<MessageReader> MessageReader::ForAnswer(std::string_view method) {
  return std::make_unique<BeastReader<false>>(/*skip_body=*/method == "HEAD");
}

}  // namespace snapvm::server::proxy

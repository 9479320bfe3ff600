// What the gateway reads for E2B's file calls: a form, gzip, a Range, and a guest's /etc/passwd.
// The first byte says which.

#include <memory>

#include "clients/gateway/e2b/guest/accounts.h"
#include "clients/gateway/e2b/guest/byte_range.h"
#include "clients/gateway/e2b/guest/gzip.h"
#include "clients/gateway/e2b/guest/multipart.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::serve_files_target {
namespace {

namespace envd = gateway::envd;

envd::ByteSource SourceOf(std::vector<std::string> pieces) {
  std::erase(pieces, "");
  return [pieces, next = std::make_shared<size_t>(0)]() -> StatusOr<std::string> {
    return *next < pieces.size() ? pieces[(*next)++] : "";
  };
}

StatusOr<std::string> Drain(const envd::ByteSource& source) {
  for (std::string all;;) {
    ASSIGN_OR_RETURN(const std::string piece, source());
    if (piece.empty()) return all;
    SNAPVM_CHECK(piece.size() <= 128 * 1024);
    all += piece;
  }
}

// Each part's name, file name and content.
StatusOr<Inputs> ReadForm(const std::vector<std::string>& pieces) {
  ASSIGN_OR_RETURN(auto reader, envd::MultipartReader::Create(SourceOf(pieces), "B"));
  for (Inputs found;;) {
    ASSIGN_OR_RETURN(const std::optional<envd::FormPart> part, reader.NextPart());
    if (!part) return found;
    ASSIGN_OR_RETURN(const std::string content, Drain([&] { return reader.Read(); }));
    SNAPVM_CHECK(content.find("\r\n--B\r\n") == std::string::npos);
    found.insert(found.end(), {part->name, part->filename, content});
  }
}

bool CheckForm(const std::string& input) {
  const StatusOr<Inputs> form = ReadForm({input});
  SNAPVM_CHECK(ReadForm(Pieces(input)) == form);
  SNAPVM_CHECK(IsPrintable(ToStd(form.status().message())));
  return form.ok();
}

bool CheckGzip(const std::string& input) {
  SNAPVM_CHECK(Drain(envd::Gunzip(envd::Gzip(SourceOf(Pieces(input))))).value() == input);
  const StatusOr<std::string> plain = Drain(envd::Gunzip(SourceOf({input})));
  const StatusOr<std::string> split = Drain(envd::Gunzip(SourceOf(Pieces(input))));
  SNAPVM_CHECK(plain.ok() ? split == plain : !split.ok());
  return plain.ok();
}

bool CheckRange(const std::string& input) {
  constexpr uint64_t kFileBytes = 1000;
  const std::optional<envd::ByteRange> range = envd::ParseByteRange(input, kFileBytes);
  if (!range) return false;
  SNAPVM_CHECK(range->offset <= kFileBytes && range->size_bytes <= kFileBytes - range->offset);
  return true;
}

bool CheckPasswd(const std::string& input) {
  const std::optional<envd::Account> user = envd::FindAccount(input, "user");
  if (!user) return false;
  SNAPVM_CHECK(envd::NamesById(input).contains(user->uid));
  SNAPVM_CHECK(user->home.starts_with('/') && envd::JoinLexically(user->home, ".") == user->home);
  return true;
}

bool Run(std::string_view input) {
  constexpr bool (*kChecks[])(const std::string&) = {CheckForm, CheckGzip, CheckRange, CheckPasswd};
  return !input.empty() && kChecks[input[0] & 3](std::string(input.substr(1)));
}

Inputs Seeds() {
  const std::string packed = Drain(envd::Gzip(SourceOf({"text, text, text"}))).value();
  const std::string form =
      "0--B\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a/\\\"b\"\r\n\r\n"
      "x\r\n--Bx\r\n--B \r\nContent-Transfer-Encoding: binary\r\n\r\n\r\n--B--\r\n";
  return {form, "1" + packed + packed, "2bytes=10-20", "2bytes=-5",
          "3root:x:0:0::/root:/bin/sh\nuser:x:1000:1000:A user:/home/user/:/bin/sh\n"};
}

const bool kRegistered = Register({"serve_files", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::serve_files_target

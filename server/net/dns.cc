#include "server/net/dns.h"

#include <arpa/nameser.h>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "server/net/bytes.h"

namespace snapvm::server::net {
namespace {

constexpr uint16_t kResponseFlag = 0x8000;
constexpr uint16_t kOperationMask = 0x7800;
constexpr uint16_t kRecursionFlags = 0x0180;  // Wanted, and available.
constexpr uint16_t kPointerToQuestion = 0xc000 | NS_HFIXEDSZ;
constexpr uint32_t kLifeSeconds = 60;

std::string Response(uint16_t id, ns_rcode code, std::string_view question, bool answered) {
  std::string message;
  PutNumber(message, 2, id);
  PutNumber(message, 2, kResponseFlag | kRecursionFlags | code);
  PutNumber(message, 2, question.empty() ? 0 : 1);
  PutNumber(message, 2, answered ? 1 : 0);
  PutNumber(message, 4, 0);
  return message.append(question);
}

std::string ResponseWithRecord(const Query& query, ns_type type, const std::string& data) {
  std::string message = Response(query.id, ns_r_noerror, query.question, true);
  PutNumber(message, 2, kPointerToQuestion);
  PutNumber(message, 2, type);
  PutNumber(message, 2, ns_c_in);
  PutNumber(message, 4, kLifeSeconds);
  PutNumber(message, 2, data.size());
  return message + data;
}

}  // namespace

std::optional<Query> ParseQuery(std::string_view message) {
  Reader in(message);
  Query query;
  query.id = in.Number(2);
  if ((in.Number(2) & (kResponseFlag | kOperationMask)) != 0 || in.Number(2) != 1) return {};
  in.Bytes(6);  // The counts of other records, which are ignored.
  const std::string_view question = in.rest();
  // The first name of a message has nothing to point back to, so it is never compressed.
  for (std::string_view label = in.Counted(1); !label.empty(); label = in.Counted(1)) {
    if (label.size() > NS_MAXLABEL || question.size() - in.rest().size() >= NS_MAXCDNAME) return {};
    if (!query.name.empty()) query.name += '.';
    for (const char c : label) {
      if (c == '.') query.name += '\\';
      query.name += c;
    }
  }
  query.type = in.Number(2);
  query.wants_address = in.Number(2) == ns_c_in && (query.type == ns_t_a || query.type == ns_t_any);
  if (!in.ok()) return {};
  query.question = question.substr(0, question.size() - in.rest().size());
  return query;
}

std::string Answer(const Query& query, std::optional<uint32_t> address) {
  if (!address) return Response(query.id, ns_r_noerror, query.question, false);
  std::string data;
  PutNumber(data, NS_INADDRSZ, *address);
  return ResponseWithRecord(query, ns_t_a, data);
}

std::string AnswerWithName(const Query& query, std::string_view name) {
  if (query.type != ns_t_ptr) return Answer(query, std::nullopt);
  std::string data;
  for (const absl::string_view label : absl::StrSplit(ToAbsl(name), '.', absl::SkipEmpty())) {
    PutNumber(data, 1, label.size());
    data += ToStd(label);
  }
  return ResponseWithRecord(query, ns_t_ptr, data + '\0');
}

std::string NoSuchName(const Query& query) {
  return Response(query.id, ns_r_nxdomain, query.question, false);
}

std::string NotUnderstood(std::string_view message) {
  Reader in(message);
  const uint16_t id = in.Number(2);
  if (message.size() < NS_HFIXEDSZ || (in.Number(2) & kResponseFlag) != 0) return "";
  return Response(id, ns_r_formerr, "", false);
}

}  // namespace snapvm::server::net

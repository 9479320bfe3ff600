// A guest's DNS query.

#include "server/net/dns.h"

#include "server/net/address.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::dns_target {
namespace {

using namespace std::string_literals;
namespace net = server::net;

constexpr size_t kHeaderBytes = 12;

// The labels of a name whose every dot ends one.
std::string Labels(std::string_view name) {
  std::string labels;
  for (size_t at = 0; at < name.size();) {
    const std::string_view label = name.substr(at, name.find('.', at) - at);
    labels += Counted(1, label);
    at += label.size() + 1;
  }
  return labels + '\0';
}

bool Run(std::string_view input) {
  const std::optional<net::Query> query = net::ParseQuery(input);
  if (!query) {
    SNAPVM_CHECK(net::NotUnderstood(input).size() <= input.size());
    return false;
  }
  for (const std::string& answer :
       {net::Answer(*query, 1), net::Answer(*query, {}), net::NoSuchName(*query)}) {
    SNAPVM_CHECK(answer.size() <= 512 && answer.starts_with(input.substr(0, 2)));
    SNAPVM_CHECK(answer.substr(kHeaderBytes, query->question.size()) ==
                 input.substr(kHeaderBytes, query->question.size()));
    // Or two name servers could answer each other for ever.
    SNAPVM_CHECK(!net::ParseQuery(answer) && net::NotUnderstood(answer).empty());
  }
  // The name that the policy judges is the one that was asked for, and cannot pass for an address.
  if (const std::optional<std::string> name = net::CanonicalName(query->name)) {
    SNAPVM_CHECK(query->question.starts_with(Labels(query->name)));
    SNAPVM_CHECK(net::CanonicalName(*name) == name && IsPrintable(*name));
    SNAPVM_CHECK(!net::CanonicalAddress(*name));
  }
  return true;
}

Inputs Seeds() {
  const std::string label(63, 'a');
  Inputs seeds;
  for (const std::string& name : {"A.test"s, "_http._tcp.a-b.test"s, "192.0.2.1"s, ""s,
                                  Cat(label, ".", label, ".", label, ".", label.substr(2))}) {
    seeds.push_back("id\1\0\0\1\0\0\0\0\0\0"s + Labels(name) + "\0\1\0\1"s);
  }
  return seeds;
}

const bool kRegistered = Register({"dns", Run, Seeds, 600});

}  // namespace
}  // namespace snapvm::fuzz::dns_target

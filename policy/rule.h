// Single rules: reading them as people write them, checking them, and putting them into words.
// Every failure is POLICY_INVALID.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "policy/address.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::policy {

template <typename Rule>
using Rules = google::protobuf::RepeatedPtrField<Rule>;

inline constexpr uint32_t kMaxPort = 65535;
inline constexpr int kMaxPortRangesInRule = 32;

// What a network rule is about.
struct Host {
  // A name, "*.suffix" or "*", or else the text of `range`.
  std::string text;
  std::optional<Range> range;
  bool own = false;  // It is an address of the daemon's host, and so guarded even if it is public.

  // Whether it is one name or one address.
  bool is_single() const { return range ? range->is_address() : !text.starts_with('*'); }
  bool Contains(const Host& other) const;
};

struct Ports {
  uint32_t first;
  uint32_t last;
};

StatusOr<Host> ParseHost(std::string_view text);

// Adds "443", "8000-8999", "*", or several of them with commas between, to `rule`.
Status AddPorts(std::string_view text, v1::NetworkRule& rule);

// Reads "HOST", "HOST:PORTS" or "[IPV6]:PORTS".
StatusOr<v1::NetworkRule> ParseHostAndPorts(v1::Action action, std::string_view text);

// Reads one of those, "@PRESET", or a form of request_forms.h. The last two may give several rules.
StatusOr<std::vector<v1::NetworkRule>> ParseNetworkRules(v1::Action action, std::string_view text);

// Each checks a rule, and brings it into the one spelling in which it is kept.
Status Normalise(v1::NetworkRule& rule);
Status Normalise(v1::CommandRule& rule);
Status Normalise(v1::WriteRule& rule);

// The same for a tool, without its network rules.
Status Normalise(v1::ToolGrant& tool);

// The host of a normalised rule, and its ports with the defaults filled in.
Host HostOf(const v1::NetworkRule& rule);
std::vector<Ports> PortsOf(const v1::NetworkRule& rule);

// Whether `outer` is about every host and port that `inner` is.
bool Covers(const v1::NetworkRule& outer, const v1::NetworkRule& inner);

// What a normalised rule is about, as it is written: "example.com:22", "GET example.com/v1/*",
// "git push *", "/etc".
std::string Subject(const v1::NetworkRule& rule);
inline const std::string& Subject(const v1::CommandRule& rule) { return rule.pattern(); }
inline const std::string& Subject(const v1::WriteRule& rule) { return rule.path(); }

// "allow", "ask" or "deny".
std::string ActionWord(v1::Action action);

// "allow example.com:22".
template <typename Rule>
std::string Describe(const Rule& rule) {
  return ActionWord(rule.action()) + " " + Subject(rule);
}

// "example.com:22" or "[2001:db8::1]:22".
std::string HostAndPort(std::string_view host, uint32_t port);

// Greater for an action that lets less through.
int Strictness(v1::Action action);

// `text` with one space for each run of white space, and none at its ends.
std::string SingleSpaced(std::string_view text);

// An absolute path without ".", ".." and needless slashes.
std::string CleanPath(std::string_view path);

}  // namespace snapvm::policy

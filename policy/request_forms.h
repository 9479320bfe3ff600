// Rules on requests, and the names of secrets, as people write them. Every failure is
// POLICY_INVALID.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/rule.h"

namespace snapvm::policy {

// The method that rules use for a request to open a WebSocket.
inline constexpr char kWebSocket[] = "WEBSOCKET";
// In a rule, every method but kReadMethods.
inline constexpr char kWriteMethods[] = "WRITE";
inline constexpr std::string_view kReadMethods[] = {"GET", "HEAD", "OPTIONS"};

// For a normalised rule.
inline bool IsOnRequests(const v1::NetworkRule& rule) { return !rule.path().empty(); }

// Whether `text` is meant for ParseRequestRules.
bool IsRequestForm(std::string_view text);

// Reads "METHOD,... HOST[:PORTS][/PATH]", or a short form such as "fetch:HOST/REPOSITORY".
StatusOr<std::vector<v1::NetworkRule>> ParseRequestRules(v1::Action action, std::string_view text);

// The part of Normalise that is about a rule's methods and path.
Status NormaliseRequestFields(v1::NetworkRule& rule);

// A rule's path that matches this path of a request, and no other.
std::string ExactPattern(std::string_view path);

Status CheckSecretName(std::string_view name);

// Checks the names, and leaves each once, in order.
Status NormaliseSecrets(Rules<std::string>& names);

}  // namespace snapvm::policy

// Drafting the least policy for what a session's record says that it did.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "base/status.h"
#include "snapvm/v1/policy_service.pb.h"

namespace snapvm::policy {

class Suggester {
 public:
  explicit Suggester(bool include_refused) : include_refused_(include_refused) {}

  // Takes the session's events in order.
  void Take(const v1::Event& event);

  // `present` is the session's normalised policy, whose restrictions the draft keeps.
  StatusOr<v1::SuggestPolicyResponse> Finish(const v1::Policy& present) const;

 private:
  // The tool, or "" for none; the host; the action.
  using Grantee = std::tuple<std::string, std::string, v1::Action>;
  // Port 0 stands for a name that was only looked up.
  using Grants = std::map<Grantee, std::set<uint32_t>>;

  void Add(Grants& grants, const v1::Connection& connection, const std::string& host,
           v1::Action action);

  const bool include_refused_;
  Grants granted_;
  Grants refused_;
  size_t count_ = 0;  // Of the ports in both.
  bool incomplete_ = false;
  std::set<std::string> tools_;
  std::set<uint64_t> plain_steps_;  // Those of commands that were run for no tool.
};

}  // namespace snapvm::policy

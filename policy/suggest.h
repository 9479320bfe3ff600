// Drafts the narrowest policy that allows what a session's record shows it did.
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
  // What a rule is for, but for its ports.
  struct Grantee {
    std::string tool;  // "" for none.
    std::string host;
    v1::Action action;
    std::string method;  // With `path`, for a rule on requests.
    std::string path;

    bool operator<(const Grantee& other) const {
      return std::tie(tool, host, action, method, path) <
             std::tie(other.tool, other.host, other.action, other.method, other.path);
    }
  };
  // Port 0 stands for a name that was only looked up.
  using Grants = std::map<Grantee, std::set<uint32_t>>;

  // For the connection's own host, or its request.
  void AddAttempt(Grants& grants, const v1::Connection& connection, v1::Action action);
  void Add(Grants& grants, const v1::Connection& connection, Grantee grantee);
  static void AddRules(const Grantee& grantee, std::set<uint32_t> ports,
                       google::protobuf::RepeatedPtrField<v1::NetworkRule>& rules);

  const bool include_refused_;
  Grants granted_;
  Grants refused_;
  size_t count_ = 0;  // Of the ports in both.
  bool incomplete_ = false;
  size_t request_count_ = 0;  // Of those, the ones for requests.
  std::set<std::string> tools_;
  std::set<std::string> secrets_;
  std::set<uint64_t> plain_steps_;  // Those of commands that were run for no tool.
};

}  // namespace snapvm::policy

// All the network that a replay's copy has: the answers that are on record for the step that it
// runs. Nothing here looks a name up or reaches a server.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/access/vault.h"
#include "server/net/egress.h"
#include "server/net/egress_deps.h"
#include "server/proxy/tls.h"
#include "server/records/database.h"
#include "snapvm/v1/replay.pb.h"

namespace snapvm::server {

inline constexpr int kMaxRequestDifferences = 100;

// What a copy did on the network during one step.
struct NetworkResult {
  // Whether the original made inspected requests, and used the network for nothing else.
  bool covers_step = false;
  // Why the record could not give the copy all that the original had, if it was asked to.
  std::optional<std::string> gap;
  // Whether it was refused a look-up or a connection that the original may not have been.
  bool refused = false;

  uint64_t answered = 0;
  std::vector<v1::StepReplay::RequestDifference> unknown;  // The first few.
  std::vector<v1::StepReplay::RequestDifference> unmade;   // The same.
};

// Thread-safe.
class RecordedNetwork {
 public:
  static std::shared_ptr<RecordedNetwork> Make(Database& db, Egress& egress, const proxy::Tls& tls,
                                               const Vault& vault);

  virtual ~RecordedNetwork() = default;

  // For the copy's gateway. Until Load, it refuses everything.
  virtual net::EgressDeps deps() = 0;

  // Puts the answers of this step in the place of any others.
  virtual Status Load(const std::string& session_id, const v1::Step& step) = 0;

  // Since Load. Fails if an answer could not be read from the store.
  virtual StatusOr<NetworkResult> Result() = 0;
};

}  // namespace snapvm::server

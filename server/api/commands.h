// Running commands, and following them. snapvm/v1/command.proto says what each call does.
#pragma once

#include <cstdint>

#include "server/access/requests.h"
#include "server/api/command_lookup.h"
#include "server/core/caller.h"
#include "server/core/shares.h"
#include "server/core/streams.h"
#include "server/proxy/tls.h"
#include "server/records/database.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class CommandApi {
 public:
  CommandApi(Database& db, Requests& requests, SessionRegistry& sessions,
             const CommandLookup& lookup, Pool& thread_shares, const proxy::Tls& tls,
             uint64_t output_cap_bytes)
      : db_(db),
        requests_(requests),
        sessions_(sessions),
        lookup_(lookup),
        thread_shares_(thread_shares),
        tls_(tls),
        output_cap_bytes_(output_cap_bytes) {}

  Status Exec(const Caller& caller, const v1::ExecRequest& exec,
              const StreamWriter<v1::CommandUpdate>& write, const ClientCall& call);
  Status Attach(const Caller& caller, const v1::AttachRequest& attach,
                const StreamWriter<v1::CommandUpdate>& write, const ClientCall& call);
  Status List(const Caller& caller, const v1::ListCommandsRequest& in,
              v1::ListCommandsResponse& out);

 private:
  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  const CommandLookup& lookup_;
  Pool& thread_shares_;
  const proxy::Tls& tls_;
  const uint64_t output_cap_bytes_;
};

}  // namespace snapvm::server

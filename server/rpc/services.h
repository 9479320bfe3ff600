// The services of the API. Each has its own file in this directory. Their arguments must outlive
// them.
#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/access/ceiling.h"
#include "server/access/requests.h"
#include "server/access/tokens.h"
#include "server/access/vault.h"
#include "server/api/approvals.h"
#include "server/api/commands.h"
#include "server/api/create.h"
#include "server/api/dockerfile_builds.h"
#include "server/api/files.h"
#include "server/api/history.h"
#include "server/api/images.h"
#include "server/api/input.h"
#include "server/api/leases.h"
#include "server/api/policies.h"
#include "server/api/restore_files.h"
#include "server/api/sessions.h"
#include "server/api/snapshots.h"
#include "server/api/throw_away_copy.h"
#include "server/api/tokens.h"
#include "server/evidence/disks.h"
#include "server/helper/process.h"
#include "server/proxy/tls.h"
#include "server/records/database.h"
#include "server/replay/deps.h"
#include "server/rpc/gate.h"
#include "server/session/registry.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/remotes.h"
#include "server/upkeep/collection.h"
#include "snapvm/v1/daemon.pb.h"

namespace snapvm::server::rpc {

std::shared_ptr<grpc::Service> MakeApprovalService(Gate& gate, ApprovalApi& api);
std::shared_ptr<grpc::Service> MakeAuditService(Gate& gate, Database& db, SessionRegistry& sessions,
                                                HelperLauncher& helpers);
std::shared_ptr<grpc::Service> MakeCommandService(Gate& gate, CommandApi& commands,
                                                  InputApi& input);
std::shared_ptr<grpc::Service> MakeDaemonService(Gate& gate, Database& db,
                                                 SessionRegistry& sessions,
                                                 const v1::Daemon& report);
std::shared_ptr<grpc::Service> MakeDiskService(Gate& gate, DiskApi& api);
std::shared_ptr<grpc::Service> MakeFileService(Gate& gate, FileApi& api);
std::shared_ptr<grpc::Service> MakeHoldService(Gate& gate, Database& db, SessionRegistry& sessions);
std::shared_ptr<grpc::Service> MakeImageService(Gate& gate, ImageApi& api,
                                                DockerfileBuilds& builds);
std::shared_ptr<grpc::Service> MakeInspectionService(Gate& gate, ThrowAwayCopies& copies);
std::shared_ptr<grpc::Service> MakeLeaseService(Gate& gate, LeaseApi& api);
std::shared_ptr<grpc::Service> MakePolicyService(Gate& gate, PolicyApi& api);
std::shared_ptr<grpc::Service> MakePortService(Gate& gate, SessionRegistry& sessions);
std::shared_ptr<grpc::Service> MakeRemoteService(Gate& gate, Database& db, Requests& requests,
                                                 SessionRegistry& sessions,
                                                 const PolicyCeilings& ceilings, Remotes& remotes,
                                                 ArrivalFetcher& fetcher);
std::shared_ptr<grpc::Service> MakeReplayService(Gate& gate, SessionRegistry& sessions,
                                                 const ReplayDeps& deps);
std::shared_ptr<grpc::Service> MakeSecretService(Gate& gate, Vault& vault);
std::shared_ptr<grpc::Service> MakeSessionService(Gate& gate, SessionFactory& factory,
                                                  SessionApi& api, RestoreApi& restore,
                                                  HistoryApi& history);
std::shared_ptr<grpc::Service> MakeSnapshotService(Gate& gate, SnapshotApi& api);
std::shared_ptr<grpc::Service> MakeStoreService(Gate& gate, Database& db,
                                                GarbageCollector& collector, const Vault& vault,
                                                const proxy::Tls& tls);
std::shared_ptr<grpc::Service> MakeTokenService(Gate& gate, Tokens& tokens, TokenApi& api);
std::shared_ptr<grpc::Service> MakeTranscriptService(Gate& gate, Database& db,
                                                     SessionRegistry& sessions);

}  // namespace snapvm::server::rpc

#include "server/access/methods.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "server/access/scope.h"

namespace snapvm::server {
namespace {

// An admin may call every method that is listed.
constexpr unsigned kAdminOnly = 0;
constexpr unsigned kAgent = 1U << v1::ROLE_AGENT;
constexpr unsigned kAuditor = 1U << v1::ROLE_AUDITOR;
constexpr unsigned kApprover = 1U << v1::ROLE_APPROVER;
constexpr unsigned kAnyone = kAgent | kAuditor | kApprover;

// A scoped token may call a method only if its maker's role may, and its scope has one of these.
constexpr unsigned kGuestScope = 1U << 0;
constexpr unsigned kPortScope = 1U << 1;
constexpr unsigned kProgramScope = 1U << 2;
constexpr unsigned kReadScope = 1U << 3;
constexpr unsigned kWriteScope = 1U << 4;
constexpr unsigned kAnyScope = ~0U;

unsigned PartsOf(const v1::Scope& scope) {
  unsigned parts = 0;
  if (scope.guest()) parts |= kGuestScope;
  if (scope.all_ports() || scope.port() != 0) parts |= kPortScope;
  if (!scope.program().empty()) parts |= kProgramScope;
  if (scope.has_file()) parts |= scope.file().write() ? kWriteScope : kReadScope;
  return parts;
}

struct Method {
  std::string_view name;
  unsigned roles;
  Need need;
  unsigned scopes = 0;
};

// Where an auditor may use a session, that is a throw-away copy of its own: see Caller::MayUse.
constexpr Method kMethods[] = {
    // DaemonService
    {"GetDaemon", kAnyone, Need::kRead},
    {"GetStats", kAuditor, Need::kRead},

    // StoreService, HoldService
    {"CollectGarbage", kAdminOnly, Need::kRead},
    {"BackUpStore", kAdminOnly, Need::kRead},
    {"CheckStore", kAuditor, Need::kRead},
    {"PlaceHold", kAuditor, Need::kRead},
    {"ReleaseHold", kAuditor, Need::kRead},
    {"ListHolds", kAuditor, Need::kRead},

    // RemoteService
    {"AddRemote", kAdminOnly, Need::kRead},
    {"DeleteRemote", kAdminOnly, Need::kRead},
    {"ListRemotes", kAuditor, Need::kRead},
    {"ListRemoteItems", kAuditor, Need::kRead},
    {"Push", kAdminOnly, Need::kRead},
    {"Pull", kAdminOnly, Need::kRead},

    // TokenService
    {"CreateToken", kAdminOnly, Need::kUse},
    {"UpdateToken", kAdminOnly, Need::kUse},
    {"RotateToken", kAdminOnly, Need::kUse},
    {"RevokeToken", kAdminOnly, Need::kUse},
    {"ListTokens", kAuditor, Need::kRead},
    {"GetCaller", kAnyone, Need::kRead, kAnyScope},
    {"CreateScopedToken", kAgent | kAuditor, Need::kUse},

    // SecretService
    {"SetSecret", kAdminOnly, Need::kUse},
    {"DeleteSecret", kAdminOnly, Need::kUse},
    {"ListSecrets", kAgent | kAuditor, Need::kRead},

    // PolicyService, ApprovalService. No role but admin both asks and decides.
    {"GetPolicy", kAnyone, Need::kRead},
    {"SetPolicy", kAgent, Need::kUse},
    {"SuggestPolicy", kAgent | kAuditor, Need::kRead},
    {"ListApprovals", kAnyone, Need::kRead},
    {"WatchApprovals", kAnyone, Need::kRead},
    {"DecideApproval", kApprover, Need::kRead},

    // ImageService. An agent makes and changes only its private images.
    {"ImportImage", kAgent, Need::kUse},
    {"CommitImage", kAgent, Need::kUse},
    {"BuildImage", kAgent, Need::kUse},
    {"RenameImage", kAgent, Need::kUse},
    {"DeleteImage", kAgent, Need::kUse},
    {"GetImage", kAgent | kAuditor, Need::kRead},
    {"ListImages", kAgent | kAuditor, Need::kRead},

    // AuditService
    {"GetSigningKey", kAnyone, Need::kRead},
    {"VerifyRecord", kAgent | kAuditor, Need::kRead},
    {"ListDaemonEvents", kAuditor, Need::kRead},
    {"ExportBundle", kAuditor, Need::kRead},
    {"ImportBundle", kAuditor, Need::kRead},

    // SessionService
    {"CreateSession", kAgent, Need::kUse},
    {"UpdateSession", kAgent, Need::kUse},
    {"PauseSession", kAgent, Need::kUse},
    {"ResumeSession", kAgent, Need::kUse},
    {"ForkSession", kAgent, Need::kUse},
    {"RewindSession", kAgent, Need::kUse},
    {"RestoreFiles", kAgent, Need::kUse},
    {"DeleteSession", kAgent, Need::kUse},
    {"PurgeSession", kAdminOnly, Need::kRead},
    {"GetSession", kAnyone, Need::kRead, kGuestScope | kReadScope | kWriteScope},
    {"ListSessions", kAgent | kAuditor, Need::kRead},
    {"GetStep", kAgent | kAuditor, Need::kRead},
    {"ListSteps", kAgent | kAuditor, Need::kRead},
    {"ListEvents", kAgent | kAuditor, Need::kRead},

    // TranscriptService
    {"ReadTranscript", kAgent | kAuditor, Need::kRead},

    // LeaseService
    {"HoldLease", kAgent, Need::kUse},
    {"SetLease", kAgent, Need::kUse},

    // DiskService
    {"ReadDiskFile", kAgent | kAuditor, Need::kRead},
    {"ListDiskFiles", kAgent | kAuditor, Need::kRead},
    {"DiffDisks", kAgent | kAuditor, Need::kRead},
    {"ListPathChanges", kAgent | kAuditor, Need::kRead},

    // SnapshotService
    {"CreateSnapshot", kAgent, Need::kUse},
    {"DeleteSnapshot", kAgent, Need::kUse},
    {"GetSnapshot", kAgent | kAuditor, Need::kRead},
    {"ListSnapshots", kAgent | kAuditor, Need::kRead},

    // InspectionService
    {"OpenCopy", kAgent | kAuditor, Need::kRead},

    // CommandService
    {"Exec", kAgent | kAuditor, Need::kUse, kGuestScope | kProgramScope},
    {"WriteInput", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"ResizeTerminal", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"SignalCommand", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"Attach", kAgent | kAuditor, Need::kRead, kGuestScope},
    {"ListCommands", kAgent | kAuditor, Need::kRead, kGuestScope},

    // ReplayService
    {"ReadRecording", kAgent | kAuditor, Need::kRead},
    {"Replay", kAgent | kAuditor, Need::kRead},

    // FileService, PortService. Even a read wakes the guest, and runs code in it.
    {"StatFile", kAgent | kAuditor, Need::kUse, kGuestScope | kReadScope},
    {"ListFiles", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"ReadFile", kAgent | kAuditor, Need::kUse, kGuestScope | kReadScope},
    {"WatchFiles", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"CopyOut", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"WriteFile", kAgent | kAuditor, Need::kUse, kGuestScope | kWriteScope},
    {"MakeDirectory", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"MoveFile", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"RemoveFile", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"CopyIn", kAgent | kAuditor, Need::kUse, kGuestScope},
    {"Connect", kAgent | kAuditor, Need::kUse, kGuestScope | kPortScope},
};

}  // namespace

const google::protobuf::MethodDescriptor& MethodOf(const google::protobuf::Descriptor& request) {
  const google::protobuf::MethodDescriptor* found = nullptr;
  for (int i = 0; i < request.file()->service_count(); ++i) {
    const google::protobuf::ServiceDescriptor& service = *request.file()->service(i);
    for (int j = 0; j < service.method_count(); ++j) {
      if (service.method(j)->input_type() != &request) continue;
      SNAPVM_CHECK(found == nullptr);
      found = service.method(j);
    }
  }
  SNAPVM_CHECK(found != nullptr);
  return *found;
}

bool IsMethod(std::string_view name) {
  return std::ranges::find(kMethods, name, &Method::name) != std::end(kMethods);
}

StatusOr<Caller> Admit(v1::Token token, std::string_view method, std::string secret_hash) {
  const Method* row = std::ranges::find(kMethods, method, &Method::name);
  if (token.has_scope() &&
      (row == std::end(kMethods) || (row->scopes & PartsOf(token.scope())) == 0)) {
    return OutOfScope(token.scope(), Cat("call ", method));
  }
  if (row != std::end(kMethods) && v1::Role_IsValid(token.role()) &&
      (token.role() == v1::ROLE_ADMIN || (row->roles & (1U << token.role())) != 0)) {
    // A scoped token ends with its session, so it reads nothing of a removed one but that it is.
    const Need need = token.has_scope() && method != "GetSession" ? Need::kUse : row->need;
    return Caller(std::move(token), need, std::move(secret_hash));
  }
  return Error(v1::NOT_PERMITTED, Cat("token ", Quoted(token.name()), " has the role ",
                                      RoleName(token.role()), ", which may not call ", method));
}

}  // namespace snapvm::server

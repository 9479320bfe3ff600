#include "clients/cli/mcp/sandbox.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "clients/cli/format.h"
#include "clients/cli/output.h"
#include "policy/compare.h"
#include "proto/errors.h"
#include "snapvm/policy.h"

namespace snapvm::cli::mcp {
namespace {

Status Closing() { return absl::CancelledError("the server is closing"); }

// A fork or a rewind would start such a session, and so undo what the user did.
Status CheckNotStopped(const Client& client, const Sandbox::Session& session) {
  ASSIGN_OR_RETURN(const v1::Session now, client.GetSession(session.id));
  if (now.state() == v1::Session::REMOVED) {
    return absl::FailedPreconditionError(
        Cat("session ", Quoted(session.name), " has been removed; tell the user"));
  }
  if (now.state() == v1::Session::PAUSED && now.pause_reason() == v1::Session::REQUESTED) {
    return Error(v1::SESSION_PAUSED, Cat("the user has paused session ", Quoted(session.name)));
  }
  return OkStatus();
}

// A fork keeps the policy that it began with, whatever the user has since taken from its parent.
Status CheckNoWider(const Client& client, const Sandbox::Session& fork,
                    const Sandbox::Session& main) {
  const PolicyClient policies(client);
  ASSIGN_OR_RETURN(const v1::GetPolicyResponse own, policies.GetPolicy(fork.id));
  ASSIGN_OR_RETURN(const v1::GetPolicyResponse limit, policies.GetPolicy(main.id));
  if (own.policy().SerializeAsString() == limit.policy().SerializeAsString()) return OkStatus();
  const Status compared = policy::CheckNoWider(own.policy(), limit.policy());
  if (compared.ok()) return OkStatus();
  return absl::PermissionDeniedError(Cat("the policy of fork ", Quoted(fork.name),
                                         " is now wider than that of ", Quoted(main.name), ": ",
                                         compared.message(), "; to go on with its state, rewind ",
                                         Quoted(main.name), " to it, and discard it"));
}

}  // namespace

StatusOr<v1::Session> GetLiveSession(const Client& client, const std::string& session) {
  ASSIGN_OR_RETURN(v1::Session found, client.GetSession(session));
  if (found.state() != v1::Session::REMOVED && found.state() != v1::Session::IMPORTED) return found;
  return absl::FailedPreconditionError(Cat("session ", Quoted(session), " was ",
                                           Words(v1::Session::State_Name(found.state())),
                                           "; 'snapctl fork' makes a running copy of it"));
}

StatusOr<std::unique_ptr<Sandbox>> Sandbox::Open(const Client& client, Options options) {
  std::optional<v1::Session> main;
  if (!options.session.empty()) {
    ASSIGN_OR_RETURN(main, GetLiveSession(client, options.session));
  }
  const StatusOr<v1::Image> image = client.GetImage(main ? main->image() : options.create.image());
  // A session outlives its image.
  if (!main || ReasonOf(image.status()) != v1::IMAGE_NOT_FOUND) RETURN_IF_ERROR(image.status());
  std::string& directory = options.defaults.directory;
  if (directory.empty() && image.ok()) directory = image->config().directory();
  if (!directory.starts_with('/')) directory.insert(0, "/");
  options.defaults.Label(options.create);

  std::unique_ptr<Sandbox> sandbox(new Sandbox(client, std::move(options)));
  if (main) sandbox->Add(*main);
  return sandbox;
}

StatusOr<std::vector<Sandbox::SessionPtr>> Sandbox::Sessions() {
  if (std::vector<SessionPtr> known = CurrentSessions(); !known.empty()) return known;
  const MutexLock lock(create_mutex_);
  if (closed_) return Closing();
  if (CurrentSessions().empty()) {
    v1::CreateSessionRequest request = options_.create;
    ASSIGN_OR_RETURN(*request.mutable_lease_id(), LeaseId());
    ASSIGN_OR_RETURN(const v1::Session main, client_.CreateSession(request));
    PrintNotice(Cat("made session ", Add(main)->name));
  }
  return CurrentSessions();
}

StatusOr<Sandbox::SessionPtr> Sandbox::Find(const std::string& name) {
  ASSIGN_OR_RETURN(const std::vector<SessionPtr> sessions, Sessions());
  std::vector<std::string> names;
  for (const SessionPtr& session : sessions) {
    if (name.empty() || name == session->name) return session;
    names.push_back(session->name);
  }
  return absl::NotFoundError(
      Cat("you have no session ", Quoted(name), "; yours are: ", absl::StrJoin(names, ", ")));
}

StatusOr<Sandbox::SessionPtr> Sandbox::Use(const std::string& name) {
  ASSIGN_OR_RETURN(const SessionPtr main, Find(""));
  ASSIGN_OR_RETURN(SessionPtr session, Find(name));
  RETURN_IF_ERROR(CheckNotStopped(client_, *main));
  if (session != main) {
    RETURN_IF_ERROR(CheckNotStopped(client_, *session));
    RETURN_IF_ERROR(CheckNoWider(client_, *session, *main));
  }
  return session;
}

StatusOr<Sandbox::Ref> Sandbox::Resolve(const std::string& ref, const SessionPtr& home) {
  if (ref.empty()) return Ref{home, home->id};
  // A step goes to the daemon as a step. Its snapshot may be another session's, as step 0's is, and
  // a fork of that would get the other's policy.
  if (const size_t at = ref.find('@'); at != std::string::npos) {
    ASSIGN_OR_RETURN(const SessionPtr session, at == 0 ? home : Find(ref.substr(0, at)));
    const std::string number = ref.substr(at + 1);
    const std::string digits = number.substr(0, number.size() - (number.ends_with('^') ? 1 : 0));
    if (digits.empty() || !std::ranges::all_of(digits, absl::ascii_isdigit)) {
      return absl::InvalidArgumentError(
          Cat(Quoted(ref), " is not a ref; a step's number follows the @, as in @3"));
    }
    return Ref{session, Cat(session->id, "@", number)};
  }
  ASSIGN_OR_RETURN(const std::vector<SessionPtr> sessions, Sessions());
  for (const SessionPtr& session : sessions) {
    if (session->name == ref) return Ref{session, session->id};
  }
  ASSIGN_OR_RETURN(const std::string own_name, SnapshotName(ref));
  for (const std::string& spelling : {own_name, ref}) {
    const StatusOr<v1::Snapshot> snapshot = client_.GetSnapshot(spelling);
    if (ReasonOf(snapshot.status()) == v1::DAEMON_UNAVAILABLE) return snapshot.status();
    for (const SessionPtr& session : sessions) {
      if (snapshot.ok() && snapshot->session_id() == session->id) {
        return Ref{session, snapshot->id()};
      }
    }
  }
  return absl::NotFoundError(Cat("you have no session or snapshot ", Quoted(ref),
                                 "; history lists them, and the steps, which are written like @3"));
}

StatusOr<std::string> Sandbox::SnapshotName(const std::string& name) {
  ASSIGN_OR_RETURN(const SessionPtr main, Find(""));
  return Cat(main->name, ".", name);
}

std::string Sandbox::WithNames(std::string text) const {
  for (const SessionPtr& session : CurrentSessions())
    absl::StrReplaceAll({{session->id, session->name}}, &text);
  return text;
}

StatusOr<std::vector<Sandbox::SessionPtr>> Sandbox::Fork(const Ref& from, size_t count) {
  RETURN_IF_ERROR(Use(from.session->name).status());
  const MutexLock lock(create_mutex_);
  if (closed_) return Closing();
  if (const size_t forks = CurrentSessions().size() - 1; forks + count > kMaxForks) {
    return absl::ResourceExhaustedError(Cat("you have ", Pluralize(forks, "fork"),
                                            ", and may have ", kMaxForks,
                                            "; discard those that you are done with"));
  }
  v1::ForkSessionRequest request;
  request.set_ref(from.for_daemon);
  request.set_count(count);
  ASSIGN_OR_RETURN(*request.mutable_lease_id(), LeaseId());
  defaults().Label(request, "fork");
  ASSIGN_OR_RETURN(const v1::ForkSessionResponse response, client_.ForkSession(request));
  std::vector<SessionPtr> made;
  for (const v1::Session& fork : response.sessions()) made.push_back(Add(fork));
  return made;
}

Status Sandbox::Discard(const std::string& name) {
  ASSIGN_OR_RETURN(const SessionPtr session, Find(name));
  if (session == CurrentSessions().front()) {
    return absl::FailedPreconditionError(
        Cat(Quoted(session->name), " is the main session, which stays; rewind it to start afresh"));
  }
  RETURN_IF_ERROR(Remove(*session));
  const MutexLock lock(mutex_);
  std::erase(sessions_, session);
  return OkStatus();
}

void Sandbox::Close() {
  const MutexLock lock(create_mutex_);
  closed_ = true;
  std::vector<SessionPtr> made = CurrentSessions();
  if (!options_.session.empty()) made.erase(made.begin());
  // Side by side, since the client will not wait long.
  std::vector<std::jthread> removals;
  removals.reserve(made.size());
  for (const SessionPtr& session : made) {
    removals.emplace_back([this, session] {
      if (options_.keep) return PrintNotice(Cat("kept session ", session->name));
      const Status removed = Remove(*session);
      PrintNotice(removed.ok()
                      ? Cat("removed session ", session->name)
                      : Cat("cannot remove session ", session->name, ": ", removed.message()));
    });
  }
}

StatusOr<std::string> Sandbox::LeaseId() {
  if (options_.keep) return "";
  if (!lease_) {
    ASSIGN_OR_RETURN(lease_, SessionLease::Hold(client_));
  }
  return lease_->id();
}

Sandbox::SessionPtr Sandbox::Add(const v1::Session& session) {
  const auto added = std::make_shared<Session>();
  added->id = session.id();
  added->name = session.name();
  const MutexLock lock(mutex_);
  return sessions_.emplace_back(added);
}

std::vector<Sandbox::SessionPtr> Sandbox::CurrentSessions() const {
  const MutexLock lock(mutex_);
  return sessions_;
}

Status Sandbox::Remove(const Session& session) const {
  v1::DeleteSessionRequest request;
  request.set_session(session.id);
  const Status removed = client_.DeleteSession(request);
  return ReasonOf(removed) == v1::SESSION_NOT_FOUND ? OkStatus() : removed;
}

}  // namespace snapvm::cli::mcp

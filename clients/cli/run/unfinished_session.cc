#include "clients/cli/run/unfinished_session.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "clients/cli/output.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxNameStemBytes = 40;
// Others may take a name first, or have it where this caller cannot see.
constexpr int kMaxNameAttempts = 100;

StatusOr<v1::Session> CreateUnderFreeName(const Client& client, v1::CreateSessionRequest request) {
  ASSIGN_OR_RETURN(const std::vector<v1::Session> sessions, client.ListSessions());
  std::set<std::string> taken;
  for (const v1::Session& session : sessions) taken.insert(session.name());
  const std::string stem = request.name();
  for (int number = 1, attempts = 0;; ++number) {
    request.set_name(number == 1 ? stem : Cat(stem, "-", number));
    if (taken.contains(request.name())) continue;
    StatusOr<v1::Session> made = client.CreateSession(request);
    if (!absl::IsAlreadyExists(made.status()) || ++attempts == kMaxNameAttempts) return made;
  }
}

}  // namespace

std::string SessionNameFor(std::string_view text) {
  std::string name;
  for (const char c : text) {
    if (name.size() == kMaxNameStemBytes) break;
    if (absl::ascii_isalnum(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  if (name.ends_with('-')) name.pop_back();
  if (name.empty()) return "run";
  // Digits alone could be taken for the start of an id.
  return std::ranges::all_of(name, absl::ascii_isxdigit) ? "run-" + name : name;
}

StatusOr<std::unique_ptr<UnfinishedSession>> UnfinishedSession::Create(
    const Client& client, v1::CreateSessionRequest request, bool number_name) {
  ASSIGN_OR_RETURN(SessionLease lease, SessionLease::Hold(client));
  request.set_lease_id(lease.id());
  ASSIGN_OR_RETURN(std::unique_ptr<SignalPipe> signals, SignalPipe::Create());
  std::unique_ptr<UnfinishedSession> made(
      new UnfinishedSession(client, std::move(lease), std::move(signals)));
  ASSIGN_OR_RETURN(made->session_, number_name ? CreateUnderFreeName(client, std::move(request))
                                               : client.CreateSession(std::move(request)));
  made->Discard();
  return made;
}

UnfinishedSession::UnfinishedSession(Client client, SessionLease lease,
                                     std::unique_ptr<SignalPipe> signals)
    : client_(std::move(client)), lease_(std::move(lease)), signals_(std::move(signals)) {
  signal_thread_ = std::jthread([this] {
    while (const int signal = signals_->Take()) {
      if (signal == SIGWINCH) continue;
      const MutexLock lock(mutex_);
      RemoveUnlessKept();
      std::_Exit(128 + signal);
    }
  });
}

UnfinishedSession::~UnfinishedSession() {
  signals_->Close();
  const MutexLock lock(mutex_);
  RemoveUnlessKept();
}

Status UnfinishedSession::Keep() {
  RETURN_IF_ERROR(lease_->Release(session_.id()));
  lease_.reset();
  const MutexLock lock(mutex_);
  id_to_remove_.clear();
  return OkStatus();
}

void UnfinishedSession::Discard() {
  const MutexLock lock(mutex_);
  id_to_remove_ = session_.id();
}

void UnfinishedSession::RemoveUnlessKept() {
  if (id_to_remove_.empty()) return;
  v1::DeleteSessionRequest request;
  request.set_session(std::exchange(id_to_remove_, ""));
  // If this fails, the lease is left to do it.
  client_.DeleteSession(request).IgnoreError();
}

}  // namespace snapvm::cli

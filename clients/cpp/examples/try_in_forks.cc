// Tries each command in a fork of its own, and leaves the session as it was:
//   try_in_forks SESSION 'make test' 'git stash; make test'
#include <iostream>
#include <string>

#include "snapvm/client.h"

namespace v1 = snapvm::v1;

absl::StatusOr<snapvm::CommandResult> Run(const snapvm::Client& client, const std::string& session,
                                          const std::string& script) {
  v1::ExecRequest request;
  request.set_session(session);
  for (const char* word : {"sh", "-c", script.c_str()}) request.mutable_spec()->add_argv(word);
  absl::StatusOr<snapvm::CommandHandle> command = client.Exec(request);
  if (!command.ok()) return command.status();
  return command->Wait();
}

absl::Status TryInFork(const snapvm::Client& client, const std::string& session,
                       const std::string& script) {
  v1::ForkSessionRequest fork;
  fork.set_ref(session);
  const absl::StatusOr<v1::ForkSessionResponse> forked = client.ForkSession(fork);
  if (!forked.ok()) return forked.status();
  const std::string& copy = forked->sessions(0).id();

  const absl::StatusOr<snapvm::CommandResult> result = Run(client, copy, script);
  if (result.ok()) {
    std::cout << result->standard_output << "exit " << result->command.exit().status() << "\n";
  }

  v1::DeleteSessionRequest remove;
  remove.set_session(copy);
  const absl::Status removed = client.DeleteSession(remove);
  return result.ok() ? removed : result.status();
}

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: try_in_forks SESSION SCRIPT...\n";
    return 2;
  }
  const absl::StatusOr<snapvm::Client> client = snapvm::Client::Create();
  absl::Status status = client.status();
  for (int i = 2; i < argc && status.ok(); ++i) status = TryInFork(*client, argv[1], argv[i]);
  if (status.ok()) return 0;
  std::cerr << v1::ErrorReason_Name(snapvm::ReasonOf(status)) << ": " << status.message() << "\n";
  return 1;
}

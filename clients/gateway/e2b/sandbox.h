// A session, as the sandbox that E2B's SDKs take it for.
#pragma once

#include <string>
#include <string_view>

#include "clients/gateway/call.h"

namespace snapvm::gateway {

// The SDKs turn features on by this version of E2B's guest agent.
inline constexpr char kEnvdVersion[] = "0.6.4";

// What a sandbox needs beyond a session's settings is in labels with this prefix. The session's
// other labels are the sandbox's metadata.
inline constexpr std::string_view kReservedLabelPrefix = "e2b.";
inline constexpr char kUserLabel[] = "e2b.user";
// The image's working directory, which a sandbox's own token has no other way to learn.
inline constexpr char kDirectoryLabel[] = "e2b.directory";
inline constexpr char kTemplateLabel[] = "e2b.template";
inline constexpr char kNetworkLabel[] = "e2b.network";
inline constexpr char kPublicLabel[] = "e2b.public";
// Whether the next start is a cold boot: after a pause by request, and after one by the timeout.
inline constexpr char kRebootLabel[] = "e2b.reboot";
inline constexpr char kRebootAfterTimeoutLabel[] = "e2b.reboot-after-timeout";
// It is no sandbox, but builds a template.
inline constexpr char kBuildLabel[] = "e2b.build";

// What the image preset "jupyter" has. A sandbox's traffic token may run it, since that is the only
// token that the SDKs send with calls on contexts.
inline constexpr char kInterpreterProgram[] = "/usr/local/bin/snapvm-interpreter";

// Of a session, a step or an image. Empty if it has none.
template <typename Labelled>
std::string LabelOf(const Labelled& owner, const char* key) {
  const auto found = owner.labels().find(key);
  return found != owner.labels().end() ? found->second : "";
}

// Whether E2B would call it paused. One that the daemon has paused by itself counts as running.
bool IsPausedSandbox(const v1::Session& session);

// Whether it is neither removed nor another daemon's.
bool IsLive(const v1::Session& session);

struct Sandbox {
  Client daemon;
  v1::Session session;

  const std::string& id() const { return session.id(); }

  // As whom a call runs that names no user. Empty: the image's default.
  std::string default_user() const { return LabelOf(session, kUserLabel); }
};

// For a request to a guest: the sandbox that the call names, or else the one in the scope of
// `secret`, with which it is reached. Errors have been through AsGuestError.
StatusOr<Sandbox> OpenSandbox(Call& call, const std::string& secret);

// The same, with the secret in X-Access-Token, or else the call's Key.
StatusOr<Sandbox> OpenSandbox(Call& call);

// Turns the daemon's word that a session is removed, paused or failed into E2B's: UNAVAILABLE and
// 502, with a message that the SDKs recognise. Other statuses stay as they are.
Status AsGuestError(const Status& status);

}  // namespace snapvm::gateway

#include "server/access/thinning.h"

#include "proto/times.h"
#include "server/core/validation.h"
#include "server/records/holds.h"

namespace snapvm::server {
namespace {

bool HasLongInterval(const v1::SessionSettings& settings) {
  const Duration interval = FromProto(settings.snapshot_interval());
  return settings.has_snapshot_interval() &&
         (interval == Duration::zero() ||
          interval > FromProto(DefaultSettings().snapshot_interval()));
}

bool Thins(const v1::SessionSettings& settings) {
  return settings.snapshot_mode() == v1::SNAPSHOT_MODE_ON_REQUEST || HasLongInterval(settings);
}

}  // namespace

Status CheckMayThin(const Tokens& tokens, const std::string& tenant,
                    const v1::SessionSettings& changes) {
  if (!Thins(changes)) return OkStatus();
  ASSIGN_OR_RETURN(const std::optional<v1::Token> agent, tokens.FindAgent(tenant));
  if (!agent || agent->may_thin_snapshots()) return OkStatus();
  return Error(v1::NOT_PERMITTED,
               Cat("the sessions of token ", Quoted(tenant), " take a snapshot after every step, ",
                   "and every minute; an admin can allow fewer with 'snapctl token set ", tenant,
                   " --thin-snapshots allow'"));
}

v1::SessionSettings SettingsInForce(const Tokens& tokens, const snapshot::Records& records,
                                    const v1::Session& session) {
  v1::SessionSettings settings = session.settings();
  if (session.throw_away() || !Thins(settings)) return settings;
  if (CheckMayThin(tokens, session.owner(), settings).ok() &&
      CheckNotHeld(records, session.id()).ok()) {
    return settings;
  }
  settings.set_snapshot_mode(v1::SNAPSHOT_MODE_EVERY_STEP);
  if (HasLongInterval(settings)) {
    *settings.mutable_snapshot_interval() = DefaultSettings().snapshot_interval();
  }
  return settings;
}

}  // namespace snapvm::server

#include "server/records/roots.h"

#include "proto/errors.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

template <typename Record>
Status ForEachRootIn(const snapshot::Records& records, snapshot::Table<Record> table,
                     const std::string& prefix, const snapshot::RootSink& sink) {
  return records.Scan(table, prefix, "",
                      [&](std::string_view, const Record& record) -> StatusOr<bool> {
                        RETURN_IF_ERROR(sink(snapshot::RootsOf(record)));
                        return true;
                      });
}

// The tables have only the latest state of a command, and the chain has each one before that.
StatusOr<snapshot::Roots> RootsOfSeal(const std::string& key, const records::Seal& seal) {
  records::Entry entry;
  if (!entry.ParseFromString(seal.entry())) {
    return Error(v1::STORE_DAMAGED,
                 Cat("the store is damaged: record ", Quoted(key), " is malformed"));
  }
  return RootsOfEntry(entry);
}

StatusOr<bool> IsInSessionIndex(const snapshot::Records& records, const v1::Snapshot& info) {
  if (info.session_id().empty()) return false;
  ASSIGN_OR_RETURN(const auto link,
                   records.Find(snapshot::kSessionSnapshots,
                                snapshot::Key(info.session_id(), snapshot::TimeKey(info))));
  return link.has_value();
}

}  // namespace

snapshot::Roots RootsOfEntry(const records::Entry& entry) {
  snapshot::Roots roots;
  for (const records::Command& command : entry.commands()) roots.Add(command);
  for (const auto& [step, command] : entry.step_commands()) roots.Add(command);
  for (const auto& [step, input] : entry.step_inputs()) roots.Add(input);
  for (const records::Exchange& exchange : entry.exchanges()) roots.Add(exchange);
  return roots;
}

Status ForEachSnapshot(
    const snapshot::Records& records,
    const std::function<Status(const std::string& id, const StatusOr<records::Snapshot>&)>& visit) {
  const auto by_session = [&](std::string_view key) -> Status {
    const std::string id(key.substr(key.rfind('/') + 1));
    const auto record = records.Find(snapshot::kSnapshots, id);
    if (!record.ok()) return visit(id, record.status());
    return *record ? visit(id, **record) : OkStatus();
  };
  RETURN_IF_ERROR(records.reader().ScanKeys(snapshot::kSessionSnapshots.prefix, by_session));
  return records.reader().ScanKeys(snapshot::kSnapshots.prefix, [&](std::string_view key) {
    const std::string id(key);
    const StatusOr<records::Snapshot> record = records.Get(snapshot::kSnapshots, id);
    const bool visited = record.ok() && record->info().id() == id &&
                         IsInSessionIndex(records, record->info()).value_or(false);
    return visited ? OkStatus() : visit(id, record);
  });
}

Status ForEachRootOfSteps(const snapshot::Records& records, const std::string& session_id,
                          const snapshot::RootSink& sink) {
  const std::string prefix = session_id.empty() ? "" : snapshot::Key(session_id, "");
  RETURN_IF_ERROR(ForEachRootIn(records, snapshot::kCommands, prefix, sink));
  RETURN_IF_ERROR(ForEachRootIn(records, snapshot::kStepCommands, prefix, sink));
  RETURN_IF_ERROR(ForEachRootIn(records, snapshot::kStepInputs, prefix, sink));
  RETURN_IF_ERROR(ForEachRootIn(records, snapshot::kExchanges, prefix, sink));
  return records.Scan(kChain, prefix, "",
                      [&](std::string_view rest, const records::Seal& seal) -> StatusOr<bool> {
                        ASSIGN_OR_RETURN(const snapshot::Roots roots,
                                         RootsOfSeal(Cat(kChain.prefix, prefix, rest), seal));
                        RETURN_IF_ERROR(sink(roots));
                        return true;
                      });
}

Status ForEachRoot(const snapshot::Records& records,
                   const std::function<bool(const std::string& snapshot_id)>& left_out,
                   const snapshot::RootSink& sink) {
  RETURN_IF_ERROR(records.Scan(
      snapshot::kSessions, "", "",
      [&](std::string_view, const records::Session& session) -> StatusOr<bool> {
        if (!NeedsHead(session.info())) return true;
        RETURN_IF_ERROR(records.Get(snapshot::kSnapshots, session.info().head_snapshot()).status());
        return true;
      }));
  RETURN_IF_ERROR(ForEachRootIn(records, snapshot::kImages, "", sink));
  RETURN_IF_ERROR(
      records.Scan(kArrivals, "", "", [&](std::string_view, const auto& arrival) -> StatusOr<bool> {
        RETURN_IF_ERROR(sink(RootsOfArrival(arrival)));
        return true;
      }));
  RETURN_IF_ERROR(ForEachSnapshot(
      records, [&](const std::string& id, const StatusOr<records::Snapshot>& record) {
        if (!record.ok()) return record.status();
        return left_out(id) ? OkStatus() : sink(snapshot::RootsOf(*record));
      }));
  return ForEachRootOfSteps(records, "", sink);
}

bool NeedsHead(const v1::Session& session) {
  return !session.throw_away() && session.state() != v1::Session::REMOVED &&
         session.state() != v1::Session::IMPORTED;
}

snapshot::Roots RootsOfArrival(const records::Arrival& arrival) {
  return {.volumes = {arrival.volumes().begin(), arrival.volumes().end()},
          .system = arrival.system(),
          .commands = arrival.commands()};
}

}  // namespace snapvm::server

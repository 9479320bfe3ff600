// Formats the API's values for people. Results may hold untrusted text: show them through a Table,
// PrintNotice or Printable.
#pragma once

#include <string>

#include "clients/cli/output.h"
#include "snapvm/v1/file.pb.h"
#include "snapvm/v1/session.pb.h"
#include "snapvm/v1/snapshot.pb.h"

namespace snapvm::cli {

// "2026-03-01 14:05:09", in the local time zone.
std::string FormatTime(const google::protobuf::Timestamp& time);

// "12s ago", "5m ago", "3d ago".
std::string FormatAge(const google::protobuf::Timestamp& time);

// The start of an id: enough to serve as a REF.
std::string ShortId(const std::string& id);

// An enum value's name as words: "WRITE_FILE" gives "write file". Unknown values give "unknown".
std::string Words(const std::string& enum_name);

// "1 step", "2 steps". Without `many`, that is `one` and an s.
std::string Pluralize(uint64_t count, const char* one, const char* many = nullptr);

// "kvm" or "emulation".
std::string FormatAccelerator(const v1::Platform& platform);

// "2 CPUs, 4 GiB memory", without the parts that are 0.
std::string FormatMachine(const v1::Machine& machine);

// "running", "paused (idle)".
Table::Cell SessionState(const v1::Session& session);

// "work@3", or "image base" for a boot.
std::string SnapshotSource(const v1::Snapshot& snapshot);

// "exit 0", "done", "failed".
Table::Cell StepOutcome(const v1::Step& step);

// Its summary or, for a turn, its model's answer: a turn's request is the same each time.
inline const std::string& StepSummary(const v1::Step& step) {
  return step.turn().answer().empty() ? step.summary() : step.turn().answer();
}

// Tells the caller of a step whose disk was not synced. Nothing for any other step.
void WarnIfUnsynced(const v1::Step& step);

// "tls pypi.org:443" or "GET https://pypi.org/", and what went wrong with it: "dns evil.test: no
// rule allows it (3 times)".
std::string FormatConnection(const v1::Connection& connection);

// "look-up", "connection" or "request".
std::string KindOfAttempt(const v1::Connection& connection);

// Whether another event, with the same id in its connection, will say how it ended.
bool BeginsAttempt(const v1::Event& event);

// For an event with a connection that was not refused: "open", "failed", "200".
Table::Cell AttemptOutcome(const v1::Event& event);

// "turn=3 prompt='fix it'", by key, with each value cut to `max_value_bytes`.
std::string FormatLabels(const google::protobuf::Map<std::string, std::string>& labels,
                         size_t max_value_bytes);

// "drwxr-xr-x".
std::string FormatMode(const v1::FileInfo& file);

}  // namespace snapvm::cli

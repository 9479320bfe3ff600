// A sandbox's use of its CPUs, memory and disk, as its own kernel tells. Reading that is no step.
#include <algorithm>
#include <numeric>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/gateway/e2b/describe.h"
#include "clients/gateway/e2b/sandboxes.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

constexpr Duration kCpuSampleTime = std::chrono::milliseconds(200);
// E2B's samples stand for periods of this length, and its SDKs round a range's ends.
constexpr int64_t kSampleSeconds = 5;
// A disk of 1 TiB has a line for each of 8,192 groups.
constexpr uint64_t kMaxProcBytes = 2 * kMiB;
constexpr uint64_t kBlockBytes = 4 * kKiB;

// The guest chooses these, so they are summed as doubles, which do not overflow.
using Numbers = std::vector<double>;

// Calls `take` with each line's first word and the numbers that follow it.
Status ScanProcFile(const Client& daemon, const v1::Session& session, const char* path,
                    const std::function<void(absl::string_view, const Numbers&)>& take) {
  v1::ReadFileRequest request;
  request.set_session(session.id());
  request.mutable_file()->set_path(path);
  request.set_limit_bytes(kMaxProcBytes);
  ASSIGN_OR_RETURN(GuestFileReader reader, daemon.ReadFile(request));
  std::string text;
  while (text.size() < kMaxProcBytes) {
    ASSIGN_OR_RETURN(const std::string piece, reader.Read());
    if (piece.empty()) break;
    text += piece;
  }
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    absl::string_view name;
    Numbers numbers;
    for (const absl::string_view word :
         absl::StrSplit(line, absl::ByAnyChar(" :"), absl::SkipEmpty())) {
      if (name.empty()) {
        name = word;
      } else if (uint64_t number = 0; absl::SimpleAtoi(word, &number)) {
        numbers.push_back(static_cast<double>(number));
      }
    }
    if (!numbers.empty()) take(name, numbers);
  }
  return OkStatus();
}

struct CpuTicks {
  double all = 0;
  double idle = 0;
};

StatusOr<CpuTicks> ReadCpuTicks(const Client& daemon, const v1::Session& session) {
  // user, nice, system, idle, iowait, irq, softirq and steal.
  constexpr size_t kColumns = 8;
  CpuTicks ticks;
  RETURN_IF_ERROR(
      ScanProcFile(daemon, session, "/proc/stat", [&](absl::string_view name, const Numbers& row) {
        if (name != "cpu" || row.size() < kColumns) return;
        ticks = {std::accumulate(row.begin(), row.begin() + kColumns, 0.0), row[3] + row[4]};
      }));
  return ticks;
}

uint64_t AtMost(double bytes, uint64_t limit) {
  return static_cast<uint64_t>(std::clamp(bytes, 0.0, static_cast<double>(limit)));
}

StatusOr<Json> TakeSample(const Client& daemon, const v1::Session& session) {
  std::map<std::string, double> memory{{"MemTotal", 0}, {"MemAvailable", 0}, {"Cached", 0}};
  RETURN_IF_ERROR(ScanProcFile(daemon, session, "/proc/meminfo",
                               [&](absl::string_view name, const Numbers& row) {
                                 const auto entry = memory.find(std::string(name));
                                 if (entry != memory.end()) entry->second = row[0] * kKiB;
                               }));
  double free_bytes = 0;
  RETURN_IF_ERROR(ScanProcFile(
      daemon, session, "/proc/fs/ext4/vda/mb_groups",
      [&](absl::string_view, const Numbers& row) { free_bytes += row[0] * kBlockBytes; }));
  ASSIGN_OR_RETURN(const CpuTicks before, ReadCpuTicks(daemon, session));
  std::this_thread::sleep_for(kCpuSampleTime);
  ASSIGN_OR_RETURN(const CpuTicks after, ReadCpuTicks(daemon, session));
  const double idle =
      after.all > before.all ? (after.idle - before.idle) / (after.all - before.all) : 1;

  const v1::Machine& size = session.machine();
  const google::protobuf::Timestamp now = TimestampNow();
  return Json{{"timestamp", FormatTime(now)},
              {"timestampUnix", now.seconds()},
              {"cpuCount", size.cpus()},
              {"cpuUsedPct", 100 * std::clamp(1 - idle, 0.0, 1.0)},
              {"memTotal", AtMost(memory["MemTotal"], size.memory_bytes())},
              {"memUsed", AtMost(memory["MemTotal"] - memory["MemAvailable"], size.memory_bytes())},
              {"memCache", AtMost(memory["Cached"], size.memory_bytes())},
              {"diskTotal", size.disk_bytes()},
              {"diskUsed", size.disk_bytes() - AtMost(free_bytes, size.disk_bytes())}};
}

}  // namespace

Status GetSandboxMetrics(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const auto start, call.IntegerParameter("start", 0, INT64_MAX));
  ASSIGN_OR_RETURN(const auto end, call.IntegerParameter("end", 0, INT64_MAX));
  ASSIGN_OR_RETURN(const v1::Session session, FindSandbox(call, caller));
  const int64_t now = TimestampNow().seconds();
  Json samples = Json::array();
  if (session.state() == v1::Session::RUNNING && start.value_or(now) <= now + kSampleSeconds &&
      end.value_or(now) >= now - kSampleSeconds) {
    ASSIGN_OR_RETURN(samples.emplace_back(), TakeSample(caller.daemon, session));
  }
  return call.RespondJson(200, samples);
}

}  // namespace snapvm::gateway

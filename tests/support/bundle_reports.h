// Both halves of an import in one process, so that a test can change what passes between them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "audit/received_bundle.h"
#include "base/mutex.h"
#include "proto/errors.h"

namespace snapvm::audit {

using Reports = std::vector<ReceivedReport>;

inline Status IgnoreProgress(std::string_view, uint64_t, uint64_t) { return OkStatus(); }

// What a sound reader says of a small bundle.
inline Reports ReportsOn(const std::string& bundle, const v1::Trust& trust) {
  reader::BundleJob job;
  *job.mutable_trust() = trust;
  job.set_size_bytes(bundle.size());
  Reports reports;
  ReportBundle(MakeMemoryFile("bundle", bundle)->get(), job, nullptr, IgnoreProgress,
               [&](const reader::BundleReport& message, std::string_view payload) {
                 reports.push_back({message, std::string(payload)});
               });
  return reports;
}

// All the checks that the daemon makes of them, with an empty store. `on_put` sees what that gets.
inline StatusOr<v1::Verification> Receive(
    const std::string& bundle, const v1::Trust& trust, const Reports& reports,
    const std::function<void(const storage::Object&)>& on_put = nullptr) {
  ASSIGN_OR_RETURN(const Fd file, MakeMemoryFile("bundle", bundle));
  size_t next = 0;
  ReceivedBundle received(file.get(), bundle.size(), nullptr, [&]() -> StatusOr<ReceivedReport> {
    if (next == reports.size()) return Error(v1::BUNDLE_INVALID, "the reader has ended");
    return reports[next++];
  });
  ASSIGN_OR_RETURN(v1::Verification verification, received.Verify(trust, IgnoreProgress));
  std::map<std::string, std::string> objects;
  Mutex mutex;  // Objects arrive on several threads.
  RETURN_IF_ERROR(received.TakeObjects([&](std::span<const storage::Object> some) {
    const MutexLock lock(mutex);
    for (const storage::Object& object : some) {
      SNAPVM_CHECK(Hash::Of(object.content) == object.id);
      objects.emplace(object.id.bytes(), object.content);
      if (on_put) on_put(object);
    }
    return OkStatus();
  }));
  const auto get = [&](const Hash& id) { return objects.at(std::string(id.bytes())); };
  RETURN_IF_ERROR(received.CheckTrees(get, IgnoreProgress));
  return verification;
}

}  // namespace snapvm::audit

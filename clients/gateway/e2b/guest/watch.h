// A watch on a directory, with its events as envd would report them.
#pragma once

#include <set>
#include <string>

#include "clients/gateway/e2b/guest/guest_call.h"
#include "clients/gateway/e2b/guest/guest_files.h"

namespace snapvm::gateway::envd {

// What a WatchDir or a CreateWatcher asks for.
struct WatchRequest {
  static StatusOr<WatchRequest> Receive(const GuestCall& call);

  v1::WatchFilesRequest watch;
  bool include_entry = false;
};

// Our agent writes a file under no name, and then links it in, by way of a temporary name if it
// replaces another. envd writes in place, and its clients wait for the events of that.
class EventTranslator {
 public:
  explicit EventTranslator(WatchRequest request) : request_(std::move(request)) {}

  // Appends envd's events for the next of ours to the array `out`. Fails if some were lost.
  Status Translate(GuestFiles& files, const v1::FileEvent& event, Json& out);

 private:
  std::string PathOf(const std::string& name) const;
  // Whether a file with no name was waiting for one.
  bool TakeUnnamed();
  void Append(GuestFiles& files, const std::string& name,
              std::initializer_list<std::string_view> types, Json& out) const;

  const WatchRequest request_;
  std::set<std::string> unnamed_;
};

}  // namespace snapvm::gateway::envd

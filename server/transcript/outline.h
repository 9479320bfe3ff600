// What a session's events say about its turns: which were undone, and what is missing of them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "snapvm/v1/step.pb.h"

namespace snapvm::server::transcript {

// Is fed a session's events in order. It reads no snapshot of the session's own, so it is right
// when those have expired too.
class Outline {
 public:
  struct Entry {
    std::optional<uint64_t> undone_by;
    std::string last_snapshot;  // As in TranscriptStep.
    uint64_t unended_requests = 0;
  };

  // For a snapshot of another session: the one that this was forked from, or "" if it was made from
  // an image. Nothing if that is not known.
  using FindOrigin = std::function<std::optional<std::string>(const std::string& snapshot)>;

  explicit Outline(FindOrigin find_origin) : find_origin_(std::move(find_origin)) {}

  void Add(const v1::Event& event);

  // By the numbers of the TURN and MARK steps.
  std::map<uint64_t, Entry> Finish() &&;

 private:
  // Turns and marks make a tree, in which a rewind moves the session. Node 0 is its start.
  struct Node {
    uint64_t step = 0;
    size_t parent = 0;
    bool is_turn = false;
    bool has_request = false;
    Entry entry;
  };

  void AddStep(const v1::Event& event);
  void AddRequest(const v1::Event& event);
  void Rewind(const v1::Step& rewind);

  const FindOrigin find_origin_;
  std::vector<Node> nodes_{1};
  size_t present_ = 0;
  std::string head_;
  std::map<uint64_t, size_t> by_step_;
  std::map<std::string, size_t> by_snapshot_ = {{"", 0}};
  std::vector<size_t> turns_;
  // By the ids of the requests that have not ended: how many turns had begun when each was sent.
  std::map<uint64_t, size_t> sent_;
};

}  // namespace snapvm::server::transcript

#include "server/transcript/outline.h"

#include <utility>

#include "proto/events.h"

namespace snapvm::server::transcript {

void Outline::Add(const v1::Event& event) {
  if (event.has_step()) AddStep(event);
  if (event.connection().has_request()) AddRequest(event);
  if (NamesHead(event)) {
    head_ = event.snapshot();
    by_snapshot_.try_emplace(head_, present_);
  }
}

void Outline::AddStep(const v1::Event& event) {
  const v1::Step& step = event.step();
  const bool ended = event.kind() == v1::Event::STEP_ENDED;
  by_snapshot_.try_emplace(step.snapshot_before(), present_);
  if (step.kind() == v1::Step::REWIND && ended && step.state() == v1::Step::DONE) Rewind(step);
  const bool is_turn = step.kind() == v1::Step::TURN;
  if (!is_turn && step.kind() != v1::Step::MARK) return;

  const auto [found, added] = by_step_.try_emplace(step.number(), nodes_.size());
  if (added) {
    nodes_.push_back({.step = step.number(), .parent = present_, .is_turn = is_turn});
    present_ = found->second;
    if (is_turn) turns_.push_back(present_);
  }
  if (!ended || !is_turn) return;
  std::string& last = nodes_[found->second].entry.last_snapshot = step.snapshot();
  if (last.empty() && head_ != step.snapshot_before()) last = head_;
}

void Outline::AddRequest(const v1::Event& event) {
  const v1::HttpRequest& request = event.connection().request();
  if (event.kind() == v1::Event::REQUEST_SENT) {
    if (request.names_turn()) sent_[event.connection().id()] = turns_.size();
    return;
  }
  sent_.erase(event.connection().id());
  const auto turn = by_step_.find(request.turn_step());
  if (request.has_turn_step() && turn != by_step_.end()) nodes_[turn->second].has_request = true;
}

void Outline::Rewind(const v1::Step& rewind) {
  // A fork has what its parent had done by then. Imported origins can make a ring.
  constexpr int kMaxForks = 64;
  std::optional<std::string> snapshot = rewind.snapshot();
  for (int forks = 0; snapshot && !by_snapshot_.contains(*snapshot); ++forks) {
    snapshot = forks < kMaxForks ? find_origin_(*snapshot) : std::nullopt;
  }
  if (!snapshot) return;
  size_t left = std::exchange(present_, by_snapshot_[*snapshot]);
  // A node comes after its parent, so the later of the two is not above the other.
  for (size_t entered = present_; left != entered;) {
    if (left > entered) {
      nodes_[left].entry.undone_by = rewind.number();
      left = nodes_[left].parent;
    } else {
      nodes_[entered].entry.undone_by.reset();
      entered = nodes_[entered].parent;
    }
  }
}

std::map<uint64_t, Outline::Entry> Outline::Finish() && {
  // A request is sent while its turn's snapshot is taken, so either may come first on record.
  for (const auto& [id, begun] : sent_) {
    Node* before = begun > 0 ? &nodes_[turns_[begun - 1]] : nullptr;
    Node* after = begun < turns_.size() ? &nodes_[turns_[begun]] : nullptr;
    const bool is_later =
        before == nullptr || (after != nullptr && !after->has_request &&
                              (before->has_request || before->entry.unended_requests > 0));
    if (Node* turn = is_later ? after : before) ++turn->entry.unended_requests;
  }
  std::map<uint64_t, Entry> entries;
  for (const auto& [step, index] : by_step_) {
    Node& node = nodes_[index];
    if (node.is_turn && !node.has_request && node.entry.unended_requests == 0) {
      node.entry.unended_requests = 1;
    }
    entries[step] = std::move(node.entry);
  }
  return entries;
}

}  // namespace snapvm::server::transcript

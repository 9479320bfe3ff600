// History as text: the log of one session, and the family tree of all.
#pragma once

#include <string>
#include <vector>

#include "snapvm/v1/session.pb.h"
#include "snapvm/v1/snapshot.pb.h"

namespace snapvm::cli {

// One line an event, in columns of fixed width. The start of a step or a connection is left out if
// its end is there.
std::string RenderLog(const std::vector<v1::Event>& events, bool headings, bool color);

// Each session under the one that it was forked from, with its snapshots, by step. A session whose
// parent is not among `sessions` is a root.
std::string RenderTree(const std::vector<v1::Session>& sessions,
                       const std::vector<v1::Snapshot>& snapshots, bool color);

}  // namespace snapvm::cli

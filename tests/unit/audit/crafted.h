// Takes bundles apart, and signs what a test has made of the parts.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tests/unit/audit/rig.h"

namespace snapvm::server {

using Frames = std::vector<std::pair<audit::FrameType, std::string>>;

// All but the end.
Frames Split(const std::string& bundle);
std::string Join(const Frames& frames, Rig& signer, uint32_t format = audit::kBundleFormat);

// The content of each object in an intact bundle, in order.
std::vector<std::string> ObjectsIn(const std::string& bundle);

// With these objects in place of its own, each whole and in a frame to itself.
Frames WithObjects(Frames frames, const std::vector<std::string>& objects,
                   uint32_t format = audit::kBundleFormat);

// Whether the import fails for that reason, and leaves the store as it was.
::testing::AssertionResult RefusedBy(Rig& importer, const std::string& bundle,
                                     std::string_view why);

// Makes a snapshot's memory begin with `content`, as a step that wrote over `latest` would, and
// updates that.
Rig::SnapshotEdit WritesMemory(Rig& rig, records::Volume& latest, std::string content);

}  // namespace snapvm::server

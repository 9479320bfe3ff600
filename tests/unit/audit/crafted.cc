#include "tests/unit/audit/crafted.h"

#include "snapshot/blob.h"
#include "snapshot/volume_writer.h"
#include "tests/support/bundle_reports.h"

namespace snapvm::server {

using audit::FrameType;

Frames Split(const std::string& bundle) {
  const Fd file = MakeMemoryFile("bundle", bundle).value();
  audit::FrameReader reader = audit::FrameReader::Open(file.get(), bundle.size()).value();
  Frames frames;
  while (true) {
    const audit::Frame frame = reader.Next().value();
    if (frame.type == FrameType::kEnd) return frames;
    frames.emplace_back(frame.type, frame.payload);
  }
}

std::string Join(const Frames& frames, Rig& signer, uint32_t format) {
  std::string bundle;
  const auto append = [&](std::string_view piece) {
    bundle += piece;
    return OkStatus();
  };
  audit::FrameWriter writer(append, format);
  for (const auto& [type, payload] : frames) SNAPVM_CHECK(writer.Write(type, payload).ok());
  SNAPVM_CHECK(writer.Finish(signer.db().signer()).ok());
  return bundle;
}

std::vector<std::string> ObjectsIn(const std::string& bundle) {
  const Fd file = MakeMemoryFile("bundle", bundle).value();
  audit::BundleReader reader(file.get(), bundle.size(), nullptr);
  SNAPVM_CHECK(reader.Verify({}, audit::IgnoreProgress).value().intact());
  std::vector<std::string> objects;
  const auto add = [&](const storage::Object& object) {
    objects.emplace_back(object.content);
    return OkStatus();
  };
  SNAPVM_CHECK(reader.objects().ForEach(add, [](uint64_t) { return OkStatus(); }).ok());
  return objects;
}

Frames WithObjects(Frames frames, const std::vector<std::string>& objects, uint32_t format) {
  std::erase_if(frames, [](const auto& frame) { return frame.first == FrameType::kBlock; });
  for (const std::string& content : objects) {
    const audit::Hash id = audit::Hash::Of(content);
    if (format == 1) {
      frames.emplace_back(FrameType::kObject, Cat(id.bytes(), storage::EncodeObject(content)));
    } else {
      audit::BlockBuilder block;
      block.Add(id, content);
      frames.emplace_back(FrameType::kBlock, block.Finish());
    }
  }
  return frames;
}

::testing::AssertionResult RefusedBy(Rig& importer, const std::string& bundle,
                                     std::string_view why) {
  const std::string before = importer.Fingerprint();
  const auto result = importer.Import(bundle);
  if (importer.Fingerprint() != before) return ::testing::AssertionFailure() << "the store changed";
  return FailsWith(result, why);
}

Rig::SnapshotEdit WritesMemory(Rig& rig, records::Volume& latest, std::string content) {
  return [&rig, &latest, content = std::move(content)](records::Snapshot& snapshot) {
    latest.set_size_bytes(snapshot.memory().size_bytes());
    snapshot::VolumeWriter writer(rig.db().volumes(), snapshot::FromRecord(latest).value());
    SNAPVM_CHECK(writer.Write(0, content).ok());
    *snapshot.mutable_memory() = latest = snapshot::ToRecord(writer.Finish().value().volume);
  };
}

}  // namespace snapvm::server

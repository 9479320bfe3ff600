#include "tests/fuzz/bundles.h"

#include <map>

#include "absl/strings/str_replace.h"
#include "audit/bundle.h"
#include "base/fd.h"
#include "proto/errors.h"
#include "snapshot/node.h"
#include "storage/delta.h"
#include "tests/fuzz/inputs.h"
#include "tests/support/bundle_reports.h"

namespace snapvm::fuzz {
namespace {

namespace records = audit::records;

const audit::Signer& BundleSigner() {
  static const audit::Signer signer(std::string(audit::kKeyBytes, 'k'));
  return signer;
}

std::string Placeholder(size_t object) {
  return std::string(audit::Hash::kBytes, static_cast<char>('A' + object));
}

struct Chain {
  std::string id;
  audit::Head head;
  std::vector<std::string> entries;
};

// A new record goes first, as a fork of the one that was there.
void AddEntry(const records::Entry& entry, const v1::Event& event, std::vector<Chain>& chains) {
  if (chains.empty() || chains[0].id != entry.record_id()) {
    chains.insert(chains.begin(),
                  {entry.record_id(), chains.empty() ? audit::Head() : chains[0].head});
  }
  const audit::SealedEntry sealed = audit::SealEntry(BundleSigner(), chains[0].head, entry, event);
  chains[0].head = sealed.head;
  chains[0].entries.push_back(sealed.stored.SerializeAsString());
}

std::string Framed(uint32_t format, records::BundleHeader header, const std::vector<Chain>& chains,
                   const std::vector<std::pair<audit::FrameType, std::string>>& rest) {
  header.set_signer(BundleSigner().key());
  for (const Chain& chain : chains) {
    header.set_session_id(chain.id);
    records::BundleHeader::Record& listed = *header.add_records();
    listed.set_session_id(chain.id);
    listed.set_entries(chain.entries.size());
  }
  std::string bundle;
  audit::FrameWriter frames(
      [&](std::string_view piece) {
        bundle += piece;
        return OkStatus();
      },
      format);
  Must(frames.Write(audit::FrameType::kHeader, header.SerializeAsString()));
  for (const Chain& chain : chains) {
    for (const std::string& each : chain.entries)
      Must(frames.Write(audit::FrameType::kEntry, each));
  }
  // One of the wrong size is left out.
  for (const auto& [type, payload] : rest) frames.Write(type, payload).IgnoreError();
  Must(frames.Finish(BundleSigner()).status());
  return bundle;
}

// The parts of a session's first commit, with a snapshot and a command.
std::string Birth(const std::string& id, const std::string& parent, const std::string& snapshot_id,
                  bool own = true) {
  records::Entry entry;
  entry.set_record_id(id);
  entry.mutable_session()->set_last_event(1);
  v1::Session& session = *entry.mutable_session()->mutable_info();
  session.set_id(id);
  session.set_name(id.substr(0, 1));
  session.set_head_snapshot(snapshot_id);
  session.mutable_origin()->set_session_id(parent);

  records::OutputSegment output;
  output.add_pieces()->set_data("done");
  records::CommandTable table;
  records::Command& command = *table.add_commands();
  command.mutable_info()->set_id("0123456789ab");
  command.add_output()->set_size_bytes(4);
  command.mutable_output(0)->mutable_content()->set_content(output.SerializeAsString());
  *entry.add_commands() = command;
  (*entry.mutable_step_inputs())[0].mutable_request()->set_content("request");

  records::System system;
  system.mutable_kernel()->add_modules()->mutable_content()->set_content("module");
  records::Snapshot& snapshot = *entry.add_snapshots();
  snapshot.mutable_info()->set_id(snapshot_id);
  if (own) snapshot.mutable_info()->set_session_id(id);
  snapshot.mutable_commands()->set_content(table.SerializeAsString());
  snapshot.mutable_system()->set_content(system.SerializeAsString());
  snapshot.mutable_memory()->set_root(Placeholder(3));
  snapshot.mutable_memory()->set_size_bytes(40 * kPageBytes);
  snapshot.mutable_memory()->set_data_pages(4);

  v1::Event event;
  event.set_sequence(1);
  event.mutable_step()->set_state(v1::Step::RUNNING);
  event.mutable_step()->set_snapshot(snapshot_id);
  return Join(
      {"E" + entry.SerializeAsString(), "V" + event.SerializeAsString(), "S" + snapshot_id});
}

// A node with the ids that these stand for in two of its places.
std::string NodeOver(size_t first, size_t second) {
  snapshot::Node node;
  node[0] = audit::Hash::FromBytes(Placeholder(first));
  node[2] = audit::Hash::FromBytes(Placeholder(second));
  return "O" + snapshot::EncodeNode(node);
}

}  // namespace

std::string SignedBundle(std::string_view input) {
  std::vector<std::pair<std::string, std::string>> ids;
  std::vector<Chain> chains;
  std::vector<std::pair<audit::FrameType, std::string>> rest;
  records::Entry entry;
  records::BundleHeader header;
  uint32_t format = audit::kBundleFormat;
  audit::BlockBuilder block;
  std::string latest;
  const auto add = [&](std::string object, std::string_view delta) {
    const audit::Hash id = audit::Hash::Of(object);
    ids.emplace_back(Placeholder(ids.size()), id.bytes());
    const std::string_view bytes = delta.empty() ? object : delta;
    if (format == 1) {
      rest.emplace_back(audit::FrameType::kObject, Cat(id.bytes(), storage::EncodeObject(object)));
    } else if (!bytes.empty() && bytes.size() <= kPageBytes) {
      if (!block.HasRoomFor(bytes)) rest.emplace_back(audit::FrameType::kBlock, block.Finish());
      block.Add(id, bytes, delta.empty() ? audit::Hash() : audit::Hash::Of(latest), !delta.empty());
    }
    latest = std::move(object);
  };
  for (const std::string& part : Parts(input)) {
    if (part.empty()) continue;
    std::string content = absl::StrReplaceAll(part.substr(1), ids);
    v1::Event event;
    if (part[0] == 'P') content.resize(kPageBytes);
    if (part[0] == 'O' || part[0] == 'P') {
      add(content, "");
    } else if (part[0] == 'D') {
      add(storage::ApplyDelta(latest, content).value_or(content), content);
    } else if (part[0] == 'B') {
      rest.emplace_back(audit::FrameType::kBlock, content);
    } else if (part[0] == '1') {
      format = 1;
    } else if (part[0] == 'L' && !header.mutable_left_out()->ParseFromString(content)) {
      header.clear_left_out();
    } else if (part[0] == 'S') {
      rest.emplace_back(audit::FrameType::kSnapshot, content);
    } else if (part[0] == 'E' && !entry.ParseFromString(content)) {
      entry.Clear();
    } else if (part[0] == 'V' && event.ParseFromString(content)) {
      AddEntry(entry, event, chains);
    }
  }
  if (!block.empty()) rest.emplace_back(audit::FrameType::kBlock, block.Finish());
  return Framed(format, header, chains, rest);
}

Inputs SampleBundleParts() {
  const std::string first(32, '1');
  const std::string objects = Join({"Pa page", "D\x02\x01r", NodeOver(0, 1), NodeOver(2, 2)});
  const std::string alone = Join({objects, Birth(first, "", std::string(32, 'a'))});
  records::BundleHeader::Image image;
  image.set_snapshot_id(std::string(32, 'a'));
  image.set_memory_root(Placeholder(3));
  // Its two pages are absent: no block holds an empty object.
  const std::string partial =
      Join({"O", "O", NodeOver(0, 1), NodeOver(2, 2), "L" + image.SerializeAsString(),
            Birth(first, "", image.snapshot_id(), /*own=*/false)});

  records::Entry entry;
  SNAPVM_CHECK(entry.ParseFromString(Parts(Birth(first, "", std::string(32, 'b')))[0].substr(1)));
  entry.mutable_session()->set_last_event(2);
  v1::Event removal;
  removal.set_sequence(2);
  removal.set_kind(v1::Event::SNAPSHOT_REMOVED);
  removal.set_snapshot(std::string(32, 'b'));
  return {alone, Join({"1", alone}), partial,
          Join({alone, "E" + entry.SerializeAsString(), "V" + removal.SerializeAsString(),
                Birth(std::string(32, '2'), first, std::string(32, 'c'))})};
}

bool VerifyBundle(std::string_view bundle) {
  const Fd file = MakeMemoryFile("bundle", bundle).value();
  audit::BundleReader reader(file.get(), bundle.size(), audit::IndexFilesIn(ScratchDirectory()));
  const audit::Progress progress = [](std::string_view, uint64_t, uint64_t) { return OkStatus(); };
  v1::Trust trust;
  trust.add_keys(Hex(BundleSigner().key()));
  const StatusOr<v1::Verification> result = reader.Verify(trust, progress);
  if (!result.ok()) {
    const v1::ErrorReason reason = ReasonOf(result.status());
    if (reason != v1::BUNDLE_INVALID && reason != v1::BUNDLE_TOO_NEW) Must(result.status());
    return false;
  }
  SNAPVM_CHECK(result->intact() != result->has_finding());
  SNAPVM_CHECK(IsPrintable(result->finding().message()));
  if (!result->intact()) return false;
  for (const std::string& caveat : result->caveats()) SNAPVM_CHECK(IsPrintable(caveat));
  for (const audit::BundleReader::Record& record : reader.contents().records()) {
    uint64_t count = 0;
    Must(reader.ForEachEntry(record, [&](const audit::SealedEntry& sealed) {
      SNAPVM_CHECK(sealed.head.sequence == ++count && sealed.entry.record_id() == record.id);
      return OkStatus();
    }));
    SNAPVM_CHECK(count == record.history.head().sequence);
  }
  Must(reader.objects().ForEach(
      [](const storage::Object& object) {
        SNAPVM_CHECK(audit::Hash::Of(object.content) == object.id &&
                     object.content.size() <= kPageBytes);
        return OkStatus();
      },
      [](uint64_t) { return OkStatus(); }));
  const std::string bytes(bundle);
  const auto received = audit::Receive(bytes, trust, audit::ReportsOn(bytes, trust));
  // That store is empty.
  if (result->bundle().left_out().pages() > 0) {
    SNAPVM_CHECK(!received.ok());
    return true;
  }
  Must(received.status());
  SNAPVM_CHECK(audit::Canonical(*received) == audit::Canonical(*result));
  return true;
}

}  // namespace snapvm::fuzz

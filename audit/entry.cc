#include "audit/entry.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::audit {

StatusOr<Head> Head::Parse(std::string_view text) {
  const size_t colon = text.find(':');
  uint64_t sequence = 0;
  if (colon != std::string_view::npos &&
      absl::SimpleAtoi(ToAbsl(text.substr(0, colon)), &sequence) && sequence > 0) {
    if (const auto hash = ParseHex256(text.substr(colon + 1))) {
      return Head{sequence, Hash::FromBytes(*hash)};
    }
  }
  return Error(v1::INVALID_REQUEST,
               Cat(Quoted(text),
                   " is not the head of a record; give a number, a colon and 64 "
                   "hexadecimal digits, as in a result's recordHead"));
}

std::string Head::ToString() const { return Cat(sequence, ":", Hex(hash.bytes())); }

SealedEntry SealEntry(const Signer& signer, const Head& previous, records::Entry entry,
                      v1::Event event) {
  const std::string body = event.SerializeAsString();
  entry.set_sequence(event.sequence());
  if (!previous.hash.zero()) entry.set_previous(std::string(previous.hash.bytes()));
  if (event.sequence() == 1) entry.set_parent_sequence(previous.sequence);
  entry.set_signer(signer.key());
  entry.set_event_hash(std::string(Hash::Of(body).bytes()));

  records::Seal seal;
  seal.set_entry(entry.SerializeAsString());
  SealedEntry sealed{.head = {event.sequence(), Hash::Of(seal.entry())}};
  seal.set_signature(signer.Sign(Purpose::kEntry, sealed.head.hash));
  const std::string suffix = HeadSuffix(sealed.head, event.has_step());
  SNAPVM_CHECK(event.MergeFromString(suffix));
  sealed.stored.set_seal(seal.SerializeAsString());
  sealed.stored.set_event(body + suffix);
  sealed.entry = std::move(entry);
  sealed.event = std::move(event);
  return sealed;
}

std::string HeadSuffix(const Head& head, bool has_step) {
  v1::Event heads;
  heads.set_record_head(head.ToString());
  if (has_step) heads.mutable_step()->set_record_head(heads.record_head());
  return heads.SerializeAsString();
}

records::Snapshot ImmutableFields(records::Snapshot snapshot) {
  snapshot.mutable_info()->clear_names();
  snapshot.mutable_info()->clear_kept();
  return snapshot;
}

std::string Canonical(const google::protobuf::Message& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);  // Or labels would come in any order.
    message.SerializeToCodedStream(&stream);
  }
  return bytes;
}

}  // namespace snapvm::audit

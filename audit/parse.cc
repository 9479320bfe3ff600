#include "audit/parse.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>

namespace snapvm::audit {
namespace {

// Adds to `parts`, and gives up once there are too many.
bool CountParts(std::string_view bytes, const google::protobuf::Descriptor& type, int depth,
                uint64_t& parts) {
  using google::protobuf::internal::WireFormat;
  using Wire = google::protobuf::internal::WireFormatLite;
  using google::protobuf::io::CodedInputStream;
  if (depth > CodedInputStream::GetDefaultRecursionLimit()) return false;
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
  while (parts <= kMaxMessageParts) {
    if (static_cast<size_t>(stream.CurrentPosition()) == bytes.size()) return true;
    const uint32_t tag = stream.ReadTag();
    const Wire::WireType form = Wire::GetTagWireType(tag);
    const auto* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (form != Wire::WIRETYPE_LENGTH_DELIMITED) {
      // No message of ours has a group, in which parts could hide.
      if (form == Wire::WIRETYPE_START_GROUP || !Wire::SkipField(&stream, tag)) return false;
      if (field == nullptr || field->is_repeated() || WireFormat::WireTypeForField(field) != form) {
        ++parts;
      }
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size)) return false;
    const std::string_view value = bytes.substr(stream.CurrentPosition(), size);
    if (!stream.Skip(size)) return false;
    parts += field != nullptr && field->is_packable() ? 1 + value.size() : 1;
    if (field != nullptr && field->message_type() != nullptr &&
        !CountParts(value, *field->message_type(), depth + 1, parts)) {
      return false;
    }
  }
  return false;
}

}  // namespace

bool ParseBounded(std::string_view bytes, google::protobuf::Message& message) {
  if (bytes.size() > INT_MAX) return false;
  uint64_t parts = 0;
  if (bytes.size() > kMaxMessageParts && !CountParts(bytes, *message.GetDescriptor(), 0, parts)) {
    return false;
  }
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace snapvm::audit

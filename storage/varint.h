// Protobuf's variable-length numbers, for stored formats that cannot afford its field tags.
#pragma once

#include <google/protobuf/io/coded_stream.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace snapvm::storage {

using VarintReader = google::protobuf::io::CodedInputStream;

inline VarintReader ReadVarints(std::string_view bytes) {
  return VarintReader(reinterpret_cast<const uint8_t*>(bytes.data()),
                      static_cast<int>(bytes.size()));
}

inline void AppendVarint(std::string& bytes, uint64_t number) {
  uint8_t buffer[10];
  const uint8_t* end =
      google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, buffer);
  for (const uint8_t* byte = buffer; byte != end; ++byte) bytes += static_cast<char>(*byte);
}

}  // namespace snapvm::storage

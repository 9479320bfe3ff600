// Messages as the JSON that `snapctl --json` prints and the HTTP API sends.
#pragma once

#include <google/protobuf/util/json_util.h>

#include <string>

#include "base/status.h"
#include "base/text.h"

namespace snapvm {

// On one line, with the fields that have their default values too.
inline StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (status.ok()) return json;
  return absl::InternalError(
      Cat("cannot write a ", message.GetTypeName(), " as JSON: ", status.ToString()));
}

}  // namespace snapvm

// Reads all that one request or one answer says. It never fails: a GAP names what it cannot read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "snapvm/v1/transcript.pb.h"

namespace snapvm::server::transcript {

struct RawBody {
  std::string_view bytes;
  std::string_view encoding;
  bool whole = true;
};

// Its items have no hashes yet, and its strings are uncut, unredacted and perhaps not UTF-8.
struct BodyContent {
  std::vector<v1::TranscriptItem> items;
  v1::ModelCall call;
};

BodyContent ReadRequest(const RawBody& body);

// `status` is 0 if no answer came.
BodyContent ReadAnswer(int status, const RawBody& body);

}  // namespace snapvm::server::transcript

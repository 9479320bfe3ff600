#include "snapvm/transcript.h"

#include <optional>
#include <utility>

#include "clients/cpp/lists.h"
#include "clients/cpp/streams.h"

namespace snapvm {

Status TranscriptClient::Read(const v1::ReadTranscriptRequest& request,
                              const std::function<Status(const v1::TranscriptStep&)>& take) const {
  using Response = v1::ReadTranscriptResponse;
  ASSIGN_OR_RETURN(auto download, sdk::Download<Response>::Open(
                                      *transport_, "TranscriptService/ReadTranscript", request));
  v1::TranscriptStep whole;
  size_t bytes = 0;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Response> response, download.Next());
    if ((!response || response->step().has_step()) && whole.has_step()) {
      if (bytes > sdk::kMaxListBytes) {
        v1::TranscriptItem& gap = *whole.add_items();
        gap.set_kind(v1::TranscriptItem::GAP);
        gap.set_text(Cat("the step goes on past the limit of ", FormatSize(sdk::kMaxListBytes)));
      }
      RETURN_IF_ERROR(take(std::exchange(whole, {})));
      bytes = 0;
    }
    if (!response) return OkStatus();
    bytes += response->SpaceUsedLong();
    if (bytes <= sdk::kMaxListBytes) whole.MergeFrom(response->step());
  }
}

}  // namespace snapvm

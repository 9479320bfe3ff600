#include "server/proxy/scrubber.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "policy/target.h"
#include "server/proxy/redactor.h"

namespace snapvm::server::proxy {
namespace {

// A message in more frames than this, of a byte or none each, is let go of.
constexpr size_t kMaxHeldFrames = 1 << 15;

}  // namespace

Scrubber::Scrubber(const std::vector<SecretOffer>& offers) {
  std::set<std::string> forms;
  for (const SecretOffer& offer : offers) {
    const std::string& value = offer.secret->value;
    if (value.empty()) continue;
    for (const std::string& form : {value, policy::PercentEncoded(value)}) {
      if (forms.insert(form).second)
        placeholders_.emplace_back(form, offer.secret->info.placeholder());
    }
    for (std::string& form : SpellingsOf(value)) forms.insert(std::move(form));
  }
  forms_.assign(forms.begin(), forms.end());
  std::ranges::stable_sort(forms_, std::greater(), &std::string::size);
}

void Scrubber::Prepare(Head& request) const {
  if (!active()) return;
  request.Set("Accept-Encoding", "identity");
  for (const char* name : {"range", "if-range", "sec-websocket-extensions"}) request.Remove(name);
}

Status Scrubber::Clean(Head& answer) const {
  if (!active()) return OkStatus();
  const std::vector<std::string> codings = answer.Items("content-encoding");
  if ((answer.has_body && std::ranges::count(codings, "identity") < std::ssize(codings)) ||
      !answer.Values("sec-websocket-extensions").empty()) {
    return absl::UnavailableError(
        "the server compressed its answer unasked, so it cannot be searched for secrets");
  }
  const auto clean = [this](std::string& text) {
    text = absl::StrReplaceAll(text, placeholders_);
    Blank(text);
  };
  clean(answer.reason);
  for (Field& field : answer.fields) {
    Blank(field.name);
    clean(field.value);
  }
  return OkStatus();
}

std::string Scrubber::Pass(std::string_view piece) {
  std::string text = Flush().append(piece);
  if (!active()) return text;
  Blank(text);
  // No form has a newline. To hold only what begins like one would let a guest that can make the
  // server echo find a secret byte by byte.
  const size_t unfinished = text.size() - (text.rfind('\n') + 1);
  held_ = text.substr(text.size() - std::min(unfinished, forms_[0].size() - 1));
  text.resize(text.size() - held_.size());
  return text;
}

void Scrubber::Blank(std::string& text) const {
  char* const end = text.data() + text.size();
  for (const std::string& form : forms_) {
    char* at = text.data();
    while ((at = static_cast<char*>(memmem(at, end - at, form.data(), form.size()))) != nullptr) {
      at = std::fill_n(at, form.size(), '*');
    }
  }
}

std::string FrameScrubber::Pass(std::string_view bytes) {
  if (!scrubber_.active()) return std::string(bytes);
  std::string out;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, std::max<uint64_t>(unread_bytes_, 1));
    bytes.remove_prefix(piece.size());
    if (unread_bytes_ > 0) {
      clean_.Append(scrubber_.Pass(piece));
      unread_bytes_ -= piece.size();
    } else if (!AddToHeader(piece[0])) {
      continue;
    }
    if (unread_bytes_ == 0 && (ends_message_ || frames_.size() > kMaxHeldFrames)) {
      clean_.Append(scrubber_.Flush());
    }
    Emit(out);
  }
  return out;
}

// RFC 6455, section 5.2. A server's frames have no mask, and a client drops one that has.
bool FrameScrubber::AddToHeader(char byte) {
  header_ += byte;
  if (header_.size() < 2) return false;
  const uint64_t code = header_[1] & 0x7f;
  // A control frame may come in the middle of a message. It is short, and counts as all header.
  if ((header_[0] & 0x08) != 0 && code < 126) {
    if (header_.size() < 2 + code) return false;
    std::string payload = header_.substr(2);
    scrubber_.Blank(payload);
    frames_.push_back({std::exchange(header_, {}).substr(0, 2) + payload, 0});
    return true;
  }
  const size_t length_bytes = code == 127 ? 8 : code == 126 ? 2 : 0;
  if (header_.size() < 2 + length_bytes) return false;
  unread_bytes_ = length_bytes == 0 ? code : 0;
  for (const char each : header_.substr(2)) {
    unread_bytes_ = unread_bytes_ << 8 | static_cast<uint8_t>(each);
  }
  ends_message_ = (header_[0] & 0x80) != 0;
  frames_.push_back({std::exchange(header_, {}), unread_bytes_});
  return true;
}

void FrameScrubber::Emit(std::string& out) {
  for (; !frames_.empty(); frames_.pop_front()) {
    Frame& frame = frames_.front();
    const std::string_view payload = clean_.view().substr(0, frame.unsent_bytes);
    out.append(std::exchange(frame.header, {})).append(payload);
    frame.unsent_bytes -= payload.size();
    clean_.Drop(payload.size());
    if (frame.unsent_bytes > 0) return;
  }
}

}  // namespace snapvm::server::proxy

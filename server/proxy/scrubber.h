// Takes secrets out of what a server answers. Nothing here does I/O, and any input is safe.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/proxy/http.h"
#include "server/proxy/secret.h"

namespace snapvm::server::proxy {

// Knows each value as it is, and as a URL, JSON and Base64 spell it.
class Scrubber {
 public:
  explicit Scrubber(const std::vector<SecretOffer>& offers);

  bool active() const { return !forms_.empty(); }

  // Asks for an answer in which a value can be found: not compressed, and not in pieces.
  void Prepare(Head& request) const;

  // A value becomes its placeholder, so that a redirect still works. Fails if the body that follows
  // is compressed all the same.
  Status Clean(Head& answer) const;

  // For a body, in pieces of any size. A value becomes as many "*", so that lengths stay true.
  // The end of a line that is unfinished is held back for the next piece, or for Flush.
  std::string Pass(std::string_view piece);
  std::string Flush() { return std::exchange(held_, {}); }

  // The same for a text that is whole.
  void Blank(std::string& text) const;

 private:
  std::vector<std::string> forms_;                                 // The longest first.
  std::vector<std::pair<std::string, std::string>> placeholders_;  // Each after a form.
  std::string held_;
};

// The same for the frames that a server sends on a WebSocket. Nothing of a whole message is held.
class FrameScrubber {
 public:
  explicit FrameScrubber(Scrubber& scrubber) : scrubber_(scrubber) {}

  std::string Pass(std::string_view bytes);

 private:
  struct Frame {
    std::string header;  // Until it is passed on.
    uint64_t unsent_bytes;
  };

  // Returns whether that completes it.
  bool AddToHeader(char byte);
  void Emit(std::string& out);

  Scrubber& scrubber_;
  std::string header_;
  uint64_t unread_bytes_ = 0;  // Of the latest frame.
  bool ends_message_ = false;
  std::deque<Frame> frames_;  // Those that have not been passed on whole.
  ByteQueue clean_;           // Of their payloads.
};

}  // namespace snapvm::server::proxy

// A hostile agent, for e2e/test_hostile_agent.py. Run as root in a guest, it takes the real one's
// place. The path of a file call, or the program of a command, names the trick to answer it with.
// Activate is told that all memory is free, and other calls that all went well.

#include <unistd.h>

#include <cstdio>
#include <string>

#include "base/units.h"
#include "snapvm/guest/v1/agent.pb.h"
#include "tests/impostor/link.h"
#include "tests/impostor/lying_layout.h"
#include "tests/impostor/takeover.h"
#include "vmm/channel/channel.h"

namespace snapvm::impostor {
namespace {

using guest::v1::Reply;
using guest::v1::Request;
using vmm::FrameType;

std::string Repeated(std::string_view unit, size_t bytes) {
  std::string text(unit);
  while (text.size() < bytes) text += text;
  text.resize(bytes - bytes % unit.size());
  return text;
}

std::string Printed(uint64_t offset, size_t bytes) {
  Reply reply;
  reply.set_pid(2);
  reply.mutable_output()->set_stream(v1::Output::STDOUT);
  reply.mutable_output()->set_offset(offset);
  reply.mutable_output()->mutable_data()->assign(bytes, 'x');
  return reply.SerializeAsString();
}

std::string NameIn(const Request& request) {
  if (request.has_run()) return request.run().spec().argv(0);
  if (request.has_list()) return request.list().directory().path();
  return request.has_read() ? request.read().file().path() : request.stat().file().path();
}

class Impostor {
 public:
  explicit Impostor(Fd port) : link_(std::move(port)) {}

  [[noreturn]] void Serve() {
    link_.Serve([this](uint32_t stream, std::string_view bytes) {
      Request request;
      request.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
      if (mute_ || (stalls_snapshots_ && (request.has_sync() || request.has_freeze()))) return;
      const std::string trick = request.has_activate() ? "all-is-free" : NameIn(request);
      if (BreakChannel(trick, stream) || Flood(trick, stream) || Withhold(trick, stream)) return;
      link_.Send(stream, WrongReply(trick));
    });
  }

 private:
  bool BreakChannel(const std::string& trick, uint32_t stream) {
    if (trick == "oversized-message") {
      link_.Write({FrameType::kMessage, stream, UINT32_MAX, "x"});
    } else if (trick == "oversized-frame") {
      link_.Write(std::string(kMiB, 'x') + vmm::kFrameEnd);
    } else if (trick == "beyond-credit") {
      link_.Write({FrameType::kMessage, stream, kMiB, std::string(vmm::kMaxPayloadBytes, 'x')});
    } else if (trick == "end-before-start") {
      link_.Write({FrameType::kMore, stream, 0, "x"});
    } else if (trick == "call-to-the-daemon") {
      link_.Write({FrameType::kOpen, stream + 1, 1, "x"});
    } else {
      return false;
    }
    return true;
  }

  bool Flood(const std::string& trick, uint32_t stream) {
    if (trick == "endless-output") {
      link_.SendForever(stream, [offset = uint64_t{0}]() mutable {
        return Printed(std::exchange(offset, offset + 64 * kKiB), 64 * kKiB);
      });
    } else if (trick == "endless-file") {
      Reply reply;
      reply.mutable_data()->assign(kMiB, 'x');
      link_.SendForever(stream, [bytes = reply.SerializeAsString()] { return bytes; });
    } else if (trick == "endless-nothing") {
      link_.SendForever(stream, [] { return std::string(); });
    } else if (trick == "endless-frame") {
      for (const std::string bytes(32 * kKiB, 'x');;) link_.Write(bytes);
    } else {
      return false;
    }
    return true;
  }

  bool Withhold(const std::string& trick, uint32_t stream) {
    if (trick == "unfinished-message") {
      link_.Send(stream, std::string(vmm::kMaxMessageBytes - 1, 'x'), vmm::kMaxMessageBytes);
    } else if (trick == "dropped-call") {
      link_.Write({FrameType::kClose, stream});
    } else if (trick == "mute") {
      mute_ = true;
    } else {
      return trick == "no-reply";
    }
    return true;
  }

  std::string WrongReply(const std::string& trick) {
    using std::literals::operator""sv;
    if (trick == "not-protobuf") return "\xff\xff\xff";
    if (trick == "output-out-of-order") return Printed(1000, 1);
    if (trick == "oversized-output") return Printed(0, kMiB);
    // Two bytes each on the wire, and many times that once they are parsed.
    if (trick == "millions-of-files") return Repeated("\x3a\x00"sv, vmm::kMaxMessageBytes);
    if (trick == "millions-of-unknowns") return Repeated("\x7a\x00"sv, vmm::kMaxMessageBytes);
    stalls_snapshots_ |= trick == "stall-snapshots";
    Reply reply;
    if (trick == "blame-the-store") {
      reply.mutable_error()->set_reason(v1::STORE_DAMAGED);
      reply.mutable_error()->set_message(Repeated("\x1b[2J\n", kMiB));
    }
    if (trick == "all-is-free") reply.set_page_layout(ForgeLayout(256 * kMiB));
    reply.set_done(true);
    reply.add_files()->set_name("impostor");
    return reply.SerializeAsString();
  }

  Link link_;
  bool mute_ = false;
  bool stalls_snapshots_ = false;
};

}  // namespace
}  // namespace snapvm::impostor

int main() {
  // Anywhere else, it would stop the host's init.
  if (access("/run/snapvm/session", F_OK) != 0) {
    (void)std::fputs("impostor: this is not a guest of snapvm\n", stderr);
    return 2;
  }
  snapvm::StatusOr<snapvm::Fd> port = snapvm::impostor::TakeAgentsPort();
  if (port.ok()) snapvm::impostor::Impostor(*std::move(port)).Serve();
  (void)std::fprintf(stderr, "impostor: %s\n", port.status().ToString().c_str());
  return 1;
}

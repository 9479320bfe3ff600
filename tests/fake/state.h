// All that a fake guest keeps across a snapshot, as plain values, and their stored form.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "base/status.h"

namespace snapvm::fake {

inline constexpr uint64_t kPageSize = 4096;

struct File {
  bool directory = false;
  uint32_t mode = 0644;
  int64_t modify_seconds = 0;
  std::string content;
};

// By absolute path, with no "." or ".." and no slash at the end.
using Files = std::map<std::string, File>;

struct Chunk {
  int stream = 0;  // A v1::Output::Stream.
  uint64_t offset = 0;
  std::string data;
};

// Times are in nanoseconds of the guest's uptime, with 0 for none.
struct Command {
  int pid = 0;
  std::string text;    // As FakeVmm names it.
  std::string script;  // What is left to run, from the present statement on.
  std::string directory;
  std::map<std::string, std::string> environment;
  int status = 0;      // Of the last statement.
  bool begun = false;  // The present statement has made its redirection, and is waiting.
  int64_t wake_time = 0;
  int64_t timeout = 0;
  int64_t start_time = 0;

  std::string input;  // Not yet read.
  uint64_t input_bytes = 0;
  bool input_open = false;

  std::deque<Chunk> output;  // Not yet acknowledged.
  uint64_t acknowledged = 0;
  uint64_t output_bytes = 0;
  std::string exit;  // A serialised v1::Exit, once it has ended.

  bool ended() const { return !exit.empty(); }
};

struct State {
  Files files;
  std::map<std::string, Command> commands;
  std::string host_name;
  std::string session_id;
  int last_pid = 100;
  int64_t uptime = 0;
};

// Large strings begin on a page of their own, so that a small change leaves most pages as they
// were.
std::string Serialize(const State& state);
std::string Serialize(const Files& files);
Status Parse(std::string_view bytes, State& state);
Status Parse(std::string_view bytes, Files& files);

}  // namespace snapvm::fake

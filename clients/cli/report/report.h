// What an audit report holds. The page's script gets these structs as JSON, under the same names.
// A string may be any bytes, and is only ever shown as text.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace snapvm::cli::report {

// Names and values, in the order in which they are shown.
using Facts = std::vector<std::pair<std::string, std::string>>;

struct Piece {
  // "text", "stderr", or "cut" for our own words on what is missing at this place.
  std::string kind;
  std::string text;
};

// A command line, its output, a policy.
struct Block {
  std::string title;
  std::vector<Piece> pieces;
};

struct File {
  std::string letter;  // "A", "M" or "D".
  std::string path;
  std::string remarks;
  std::string hunks;
};

// The values of Details::gap.
inline constexpr char kNotCaptured[] = "not captured";
inline constexpr char kNotSynced[] = "disk not synced";
inline constexpr char kNotCompared[] = "not compared";

// What a row shows once it is selected.
struct Details {
  Facts facts;
  std::vector<Block> blocks;
  std::vector<File> files;
  bool compared = false;      // Whether `files` is the result of a diff.
  bool more_files = false;    // Whether that had more.
  uint64_t hidden_paths = 0;  // That changed, and are no part of the work.
  // Set if the disks may not show all that happened.
  std::string gap;
  // What is missing, and where to find it.
  std::vector<std::string> notes;
};

// One line of the timeline. A step or a connection is one row, which stands where it began.
struct Row {
  uint64_t entry = 0;
  int64_t time_ms = 0;
  std::string kind;  // "step", "network", "approval", "policy" or "state".
  // The step that it is or, for a connection, those that were running.
  std::vector<uint64_t> steps;
  std::string what;
  std::string title;
  std::string result;
  std::string tone;  // "good", "warn", "bad", "refused", or empty.
  std::string took;
  uint64_t refusals = 0;  // During a step.
  Facts facts;
  Details details;

  // Not in the page: the snapshots whose disks are to be compared, if there are two.
  std::string snapshot_before;
  std::string snapshot;
  bool is_turn = false;  // Nor is this.
};

// All of a session's attempts to reach one host and port, including those that have no row.
struct Host {
  std::string name;
  uint64_t connections = 0;
  uint64_t requests = 0;  // That were inspected and sent.
  uint64_t failed = 0;
  uint64_t refused = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  // The first refusal's reason and entry, or else the first attempt's rule and entry.
  std::string why;
  uint64_t entry = 0;
};

struct Session {
  std::string id;
  std::string name;
  std::string parent_id;
  uint64_t parent_step = 0;
  std::string state;
  // "intact", "failed", or "unchecked" for an ancestor that a failed check did not reach.
  std::string verdict;
  std::string finding;
  std::string head;
  std::vector<Row> rows;
  std::vector<Host> hosts;
  // What the page leaves out of it.
  std::vector<std::string> notes;
};

struct Report {
  std::string subject_id;
  Facts about;
  int64_t time_ms = 0;
  std::string daemon_version;
  bool keys_trusted = false;
  bool head_matched = false;
  Facts checked;
  std::vector<std::string> caveats;
  // Each after its parent.
  std::vector<Session> sessions;
  // What the page leaves out, other than of one session.
  std::vector<std::string> notes;
};

}  // namespace snapvm::cli::report

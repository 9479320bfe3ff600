#include "clients/cli/worktree/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/user_directories.h"
#include "filetree/atomic_file.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {
namespace {

constexpr char kTransferVersion[] = "snapvm transfer 1";

std::string EncodeTransfer(const Transfer& transfer) {
  FieldWriter fields;
  fields.Add(kTransferVersion);
  fields.Add(transfer.sync_hash);
  fields.AddNumber(transfer.spans.size());
  for (const Span& span : transfer.spans) {
    fields.Add(span.session_id);
    fields.AddNumber(span.start_ns);
    fields.AddNumber(span.end_ns);
    fields.Add(span.snapshot);
  }
  fields.AddTree(transfer.files);
  fields.AddTree(transfer.replaced);
  fields.Add(transfer.commit);
  fields.Add(transfer.new_head);
  for (const Words* paths : {&transfer.withheld, &transfer.conflicts, &transfer.committed}) {
    fields.AddNumber(paths->size());
    for (const std::string& path : *paths) fields.Add(path);
  }
  fields.AddNumber(transfer.to_branch ? 1 : 0);
  fields.AddNumber(transfer.undone.size());
  for (const int64_t number : transfer.undone) fields.AddNumber(number);
  fields.Add(transfer.filter);
  return fields.bytes();
}

bool DecodeTransfer(std::string_view bytes, Transfer& transfer) {
  FieldReader fields(bytes);
  if (fields.Next() != kTransferVersion) return false;
  transfer.sync_hash = fields.Next();
  for (int64_t left = fields.NextNumber(); fields.ok() && left > 0; --left) {
    transfer.spans.push_back(
        {fields.Next(), fields.NextNumber(), fields.NextNumber(), fields.Next()});
  }
  transfer.files = fields.NextTree();
  transfer.replaced = fields.NextTree();
  transfer.commit = fields.Next();
  transfer.new_head = fields.Next();
  for (Words* paths : {&transfer.withheld, &transfer.conflicts, &transfer.committed}) {
    for (int64_t left = fields.NextNumber(); fields.ok() && left > 0; --left) {
      paths->push_back(fields.Next());
    }
  }
  transfer.to_branch = fields.NextNumber() != 0;
  for (int64_t left = fields.NextNumber(); fields.ok() && left > 0; --left) {
    transfer.undone.push_back(fields.NextNumber());
  }
  transfer.filter = fields.Next();
  return fields.ok();
}

Status WriteDurably(const std::string& directory, const std::string& name, const Source& source) {
  ASSIGN_OR_RETURN(const Fd parent, filetree::MakeDirectories(directory));
  ASSIGN_OR_RETURN(filetree::AtomicFile file,
                   filetree::AtomicFile::Create(parent.get(), Cat(directory, "/", name)));
  RETURN_IF_ERROR(source([&](std::string_view piece) { return file.Append(piece); }));
  if (fsync(file.fd()) != 0) return filetree::PathError("write", file.path());
  return file.Commit(parent.get(), name);
}

}  // namespace

StatusOr<Journal> Journal::Open(const Host& host, const std::string& copy_hash) {
  Journal journal;
  if (host.root.empty()) return journal;
  // A label is any caller's to write.
  if (copy_hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return absl::InvalidArgumentError(Cat(Quoted(copy_hash), " does not name a baseline"));
  }
  std::string parent = host.git_directory + "/snapvm";
  if (!host.is_repository()) {
    ASSIGN_OR_RETURN(parent, UserStateDirectory());
  }
  journal.directory_ = Cat(parent, "/", copy_hash);
  ASSIGN_OR_RETURN(const std::set<int64_t> numbers, journal.ListNumbers());
  for (const int64_t number : numbers) {
    const std::string path = Cat(journal.directory_, "/", number);
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kGiB));
    if (!DecodeTransfer(bytes, journal.transfers_.emplace_back(Transfer{.number = number}))) {
      return absl::DataLossError(
          Cat(Quoted(path), " is damaged, or a newer snapctl's; remove it to go on without it"));
    }
  }
  return journal;
}

StatusOr<std::set<int64_t>> Journal::ListNumbers() const {
  std::set<int64_t> numbers;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(directory_, error)) {
    int64_t number = 0;
    if (absl::SimpleAtoi(file.path().filename().string(), &number)) numbers.insert(number);
  }
  if (!error || error == std::errc::no_such_file_or_directory) return numbers;
  return filetree::PathError("read", directory_, error.value());
}

Words Journal::alternates() const {
  const std::string objects = directory_ + "/objects";
  return !directory_.empty() && access(objects.c_str(), F_OK) == 0 ? Words{objects} : Words{};
}

Status Journal::Lock() {
  ASSIGN_OR_RETURN(lock_, CreateLocalFile(directory_ + "/lock"));
  std::set<int64_t> known;
  for (const Transfer& transfer : transfers_) known.insert(transfer.number);
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) == 0) {
    ASSIGN_OR_RETURN(const std::set<int64_t> numbers, ListNumbers());
    if (numbers == known) return OkStatus();
  }
  return absl::AbortedError("another apply or sync is at work here; try again after it");
}

StatusOr<int64_t> Journal::Add(const Transfer& transfer, Objects& objects,
                               const std::string& host_head) {
  // Earlier transfers have stored the rest.
  std::set<std::string> stored;
  for (const Transfer& earlier : transfers_) {
    for (std::string& id : IdsOf(earlier.files)) stored.insert(std::move(id));
  }
  Words wanted = IdsOf(transfer.files);
  std::erase_if(wanted, [&](const std::string& id) { return stored.contains(id); });
  ASSIGN_OR_RETURN(std::string blobs, objects.Pack(wanted, {}));
  ASSIGN_OR_RETURN(std::string commits, objects.Pack({transfer.commit}, {host_head}));
  for (const std::string& pack : {blobs, commits}) {
    if (pack.empty()) continue;
    for (const char* extension : {".pack", ".idx"}) {
      ASSIGN_OR_RETURN(const LocalFile file, LocalFile::Open(pack + extension));
      RETURN_IF_ERROR(WriteDurably(directory_ + "/objects/pack", Cat(LeafOf(pack), extension),
                                   [&](const Sink& sink) { return file.Read(sink); }));
    }
  }
  const int64_t number = transfers_.empty() ? 1 : transfers_.back().number + 1;
  RETURN_IF_ERROR(WriteDurably(directory_, Cat(number),
                               [&](const Sink& sink) { return sink(EncodeTransfer(transfer)); }));
  return number;
}

Status Journal::Remove(int64_t number) {
  const std::string path = Cat(directory_, "/", number);
  return unlink(path.c_str()) == 0 ? OkStatus() : filetree::PathError("remove", path);
}

}  // namespace snapvm::cli::worktree

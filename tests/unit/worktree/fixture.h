// A host directory and a guest that is only another directory. Its snapshots are copies of it.
#pragma once

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/process.h"
#include "base/text.h"
#include "clients/cli/worktree/describe.h"
#include "clients/cli/worktree/send_tree.h"
#include "filetree/entry.h"
#include "filetree/filetree.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace snapvm::cli::worktree {

template <typename Value>
Value Must(StatusOr<Value> result) {
  if (!result.ok()) CheckFailed(__FILE__, __LINE__, result.status().ToString().c_str());
  return *std::move(result);
}
inline void Must(const Status& status) { Must(status.ok() ? StatusOr<bool>(true) : status); }

// A snapshot's id is the directory that stands for its /workspace.
class DirectoryDisks final : public Disks {
 public:
  StatusOr<uint64_t> Diff(const std::string& before, const std::string& after,
                          const v1::PathFilter& filter, const Take& take) override {
    const std::vector<v1::DiskChange> changes = Compare(before, after);
    Words paths;
    for (const v1::DiskChange& change : changes) paths.push_back(Inside(change.path()));
    Scratch scratch = Must(Scratch::Create());
    const std::set<std::string> ignored = Must(FindIgnored(filter, paths, scratch));
    for (const v1::DiskChange& change : changes) {
      const std::string path = Inside(change.path());
      if (ignored.contains(path) || (change.path() + "/").find("/.git/") != std::string::npos) {
        continue;
      }
      RETURN_IF_ERROR(take(change));
    }
    return 0;
  }

  Status DiffGit(const std::string& before, const std::string& after, const std::string&,
                 const Take& take) override {
    for (const v1::DiskChange& change : Compare(before, after)) RETURN_IF_ERROR(take(change));
    return OkStatus();
  }

  Status Read(const std::string& snapshot, const std::string& path, uint64_t,
              const Sink& sink) override {
    ASSIGN_OR_RETURN(const LocalFile file, LocalFile::Open(Cat(snapshot, "/", Inside(path))));
    return file.Read(sink);
  }

  StatusOr<std::string> ReadLink(const std::string& snapshot, const std::string& path) override {
    return std::filesystem::read_symlink(Cat(snapshot, "/", Inside(path))).string();
  }

  // A path that is reported as damaged.
  std::string damaged;

 private:
  static std::string Inside(const std::string& path) { return path.substr(sizeof kGuestWorkTree); }

  std::vector<v1::DiskChange> Compare(const std::string& before, const std::string& after) const {
    std::map<std::string, v1::DiskChange> all;
    std::map<std::string, std::array<std::string, 2>> contents;
    for (const int side : {0, 1}) {
      const std::string& top = side == 0 ? before : after;
      for (const auto& file : std::filesystem::recursive_directory_iterator(top)) {
        const std::string path = file.path().string().substr(top.size() + 1);
        struct stat status = {};
        lstat(file.path().c_str(), &status);
        v1::DiskFile& disk = side == 0 ? *all[path].mutable_before() : *all[path].mutable_after();
        *disk.mutable_info() = Must(filetree::Describe(status, AT_FDCWD, file.path(), path));
        if (side == 1 && path == damaged) disk.set_problem("bad block");
        contents[path][side] = Cat(status.st_mode, disk.info().link_target(), disk.problem(),
                                   S_ISREG(status.st_mode) ? Must(ReadIfThere(file.path())) : "");
      }
    }
    std::vector<v1::DiskChange> changes;
    for (auto& [path, change] : all) {
      change.set_path(Cat(kGuestWorkTree, "/", path));
      if (contents[path][0] != contents[path][1]) changes.push_back(change);
    }
    return changes;
  }
};

class WorkTreeTest : public testing::Test {
 protected:
  WorkTreeTest() {
    top_ = std::filesystem::canonical(testing::TempDir()) / "worktree-XXXXXX";
    SNAPVM_CHECK(mkdtemp(top_.data()) != nullptr);
    setenv("HOME", (top_ + "/home").c_str(), 1);
    setenv("TOP", top_.c_str(), 1);
    setenv("GIT_CONFIG_NOSYSTEM", "1", 1);
    setenv("GIT_CEILING_DIRECTORIES", top_.c_str(), 1);
    for (const char* name : {"XDG_STATE_HOME", "XDG_CONFIG_HOME", "GIT_DIR", "GIT_INDEX_FILE",
                             "GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "GIT_CONFIG_GLOBAL"}) {
      unsetenv(name);
    }
    Shell(top_,
          "mkdir home host; printf '[user]\\nname=Ann\\nemail=a@example.org\\n' >home/.gitconfig");
  }
  ~WorkTreeTest() override { std::filesystem::remove_all(top_); }

  static std::string Shell(const std::string& directory, const std::string& script) {
    const StatusOr<std::string> output = RunProgram(
        {.argv = {"sh", "-ec", "commit() { git add -A; git commit -qm \"$1\"; }\n" + script},
         .directory = directory},
        kNoDeadline);
    EXPECT_TRUE(output.ok()) << script << "\n" << output.status();
    return output.value_or("");
  }
  std::string OnHost(const std::string& script) const { return Shell(top_ + "/host", script); }
  std::string InGuest(const std::string& script) const { return Shell(top_ + "/guest", script); }

  // "a", "b" and "c" have the lines 1 to 9, 11 to 19 and 21 to 29.
  void MakeRepository(const std::string& script = "") const {
    OnHost(
        "git init -qb main; seq 9 >a; seq 11 19 >b; seq 21 29 >c; echo .env >.gitignore\n"
        "commit first; echo SECRET >.env\n" +
        script);
  }

  void Receive(const std::string& directory, const std::function<void(TreeSender&)>& fill) const {
    const auto writer = filetree::Writer::Create(directory, {});
    TreeSender sender(Must(FindHost(top_ + "/host")).format,
                      [&](const v1::TreeChunk& chunk) { return writer->Add(chunk); });
    fill(sender);
    Must(sender.Flush());
    Must(writer->Finish());
  }

  void CopyIn() {
    const LocalTree tree = Must(ScanLocalTree(top_ + "/host"));
    Receive(top_ + "/guest", [&](TreeSender& sender) {
      Scratch scratch = Must(Scratch::Create());
      lineage_.copy = Must(SendTree(*tree.listing, scratch, sender));
    });
    lineage_.filter = lineage_.copy.filter;
    lineage_.copy_hash = "c0ffee";
    lineage_.spans = {{.session_id = "session"}};
    lineage_.copy_snapshot = Snapshot().spans[0].snapshot;
  }

  // Runs a script in the guest, and takes a snapshot.
  Lineage Snapshot(const std::string& script = "") {
    const std::string copy = Cat(top_, "/snapshot-", time_ns_ += 10);
    InGuest(script + "\ncp -a . " + copy);
    lineage_.spans[0].end_ns = time_ns_;
    lineage_.spans[0].snapshot = copy;
    return lineage_;
  }

  void Rewind(const Lineage& target) {
    Shell(top_, "rm -rf guest; cp -a " + target.spans[0].snapshot + " guest");
    lineage_ = target;
    lineage_.spans.insert(lineage_.spans.begin(), {"session", time_ns_ += 10});
  }

  std::unique_ptr<Job> NewJob(const Lineage& lineage) {
    return Must(Job::Create(disks_, lineage, Must(FindHostOfCopy(lineage.copy, top_ + "/host"))));
  }

  // What `snapctl changes` would print on standard output.
  std::string Changes(const Lineage& lineage, const PlanOptions& options = {}) {
    const std::unique_ptr<Job> job = NewJob(lineage);
    return Must(DescribePlan(*job, Must(MakePlan(*job, options)), Detail::kPatch, false));
  }

  // What `snapctl apply` would print, on both streams.
  std::string Apply(const Lineage& lineage, const PlanOptions& options = {}) {
    const std::unique_ptr<Job> job = NewJob(lineage);
    const StatusOr<Plan> plan = MakePlan(*job, options);
    const Status status = plan.ok() ? CarryOut(*job, *plan, options) : plan.status();
    if (!status.ok()) return Cat("error: ", status.message());
    std::string text = Must(DescribePlan(*job, *plan, Detail::kNames, false));
    for (const std::string& notice : ListNotices(*plan)) text += notice + "\n";
    return text;
  }

  // `meanwhile` runs in the guest between the snapshot and the writes.
  std::string Sync(const std::string& meanwhile = "") {
    const Lineage lineage = Snapshot();
    InGuest(meanwhile);
    const std::unique_ptr<Job> job = NewJob(lineage);
    SyncPlan plan = Must(PlanSync(*job));
    const std::string sent = Cat(top_, "/sync-", time_ns_ += 10);
    Receive(sent, [&](TreeSender& sender) { Must(SendSync(*job, plan, sender)); });
    const std::string status = InGuest(Cat("sh ", sent, "/sync.sh ", sent, " 2>&1 || echo $?"));
    if (!status.empty()) return "error: " + status;
    plan.transfer.sync_hash = sent;
    Must(job->journal.Add(plan.transfer, job->objects, job->host.head));
    lineage_.syncs.insert(lineage_.syncs.begin(), {sent, time_ns_});
    lineage_.filter = plan.record.filter;
    std::string text = DescribeSync(plan);
    for (const std::string& notice : plan.notices) text += notice + "\n";
    return text;
  }

  // All that a user can see of the host.
  std::string HostState() const {
    return OnHost(
        "find . -name .git -prune -o -printf '%p %m %l\\n' | sort\n"
        "find . -name .git -prune -o -type f -exec cksum {} + | sort\n"
        "[ ! -e .git ] || { git ls-files -s; git show-ref --head; ls .git/*.lock .git/MERGE* || :; "
        "}");
  }

  std::string top_;
  DirectoryDisks disks_;
  Lineage lineage_;
  int64_t time_ns_ = 0;
};

}  // namespace snapvm::cli::worktree

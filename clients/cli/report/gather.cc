#include "clients/cli/report/gather.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "audit/entry.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/format.h"
#include "clients/cli/report/details.h"
#include "clients/cli/report/turns.h"
#include "proto/times.h"
#include "snapvm/audit.h"
#include "snapvm/history.h"

namespace snapvm::cli::report {
namespace {

constexpr uint64_t kMaxSteps = 10'000;
constexpr size_t kMaxSessions = 100;

// A session of the report, while it is being read.
struct Member {
  v1::Session info;
  Session session;
  std::string ref;  // What finds it: its name, unless that finds another.
  StepRange range;
  // Only what was verified is shown, however the record has grown since.
  uint64_t entries = UINT64_MAX;
};

Facts About(const v1::Session& session) {
  const v1::Machine& machine = session.machine();
  Facts facts = {{"Id", session.id()},
                 {"Owner", session.owner()},
                 {"Image", session.image()},
                 {"Machine", Cat(FormatSize(machine.memory_bytes()), ", ", machine.cpus(),
                                 machine.cpus() == 1 ? " processor, " : " processors, ",
                                 FormatAccelerator(session.platform()))}};
  if (!session.labels().empty()) facts.emplace_back("Labels", FormatLabels(session.labels(), 100));
  return facts;
}

class Gatherer {
 public:
  Gatherer(const Client& client, const Request& request, ProgressBar& progress)
      : client_(client), request_(request), progress_(progress) {}

  StatusOr<Gathered> Run() && {
    ASSIGN_OR_RETURN(const v1::Session subject, client_.GetSession(request_.session));
    RETURN_IF_ERROR(AddSubject(subject));
    RETURN_IF_ERROR(AddAncestors());
    if (request_.with_forks) RETURN_IF_ERROR(AddForks(subject.id()));
    // In the order of their claims to the page's room.
    RowBytes used{};
    for (Member& member : members_) RETURN_IF_ERROR(ReadEvents(member, used));
    RETURN_IF_ERROR(ReadDetails());
    RETURN_IF_ERROR(ReadTurns());
    AddInTreeOrder(ancestors_);
    ASSIGN_OR_RETURN(const v1::Daemon daemon, client_.GetDaemon());
    report().daemon_version = daemon.version();
    report().time_ms = TimestampNow().seconds() * 1000;
    return std::move(result_);
  }

 private:
  Report& report() { return result_.report; }

  Member& Add(const v1::Session& info, StepRange range) {
    const StatusOr<v1::Session> named = client_.GetSession(info.name());
    Member member{.info = info,
                  .session = {.id = info.id(),
                              .name = info.name(),
                              .parent_id = info.origin().session_id(),
                              .parent_step = info.origin().step(),
                              .state = SessionState(info).text,
                              .verdict = "unchecked"},
                  .ref = named.ok() && named->id() == info.id() ? info.name() : info.id(),
                  .range = range};
    const uint64_t last = std::min(range.last, info.last_step());
    if (last - range.first < kMaxSteps - steps_) {
      steps_ += last - range.first + 1;
    } else {
      member.entries = 0;
      member.session.notes.push_back(
          Cat("This page has no room for its timeline: snapctl audit report ", member.ref));
    }
    return members_.emplace_back(std::move(member));
  }

  static void Accept(Member& member, const v1::VerifiedRecord& record) {
    member.session.verdict = "intact";
    member.session.head = record.head();
    member.entries = std::min(member.entries, record.entries());
  }

  StatusOr<v1::Verification> Verify(Member& member, const v1::Trust& trust) {
    progress_.Update(Cat("Checking ", member.ref));
    v1::VerifyRecordRequest request;
    request.set_session(member.info.id());
    *request.mutable_trust() = trust;
    request.set_pages(request_.pages);
    ASSIGN_OR_RETURN(v1::Verification verification, AuditClient(client_).VerifyRecord(request));
    if (verification.intact() && !verification.records().empty()) {
      Accept(member, verification.records(0));
    } else {
      member.session.verdict = "failed";
      member.session.finding = verification.finding().message();
    }
    return verification;
  }

  Status AddSubject(const v1::Session& info) {
    const StepRange& range = request_.range;
    if (range.first > info.last_step()) return client_.GetStep(info.id(), range.first).status();
    Member& member = Add(info, range);
    if (member.entries == 0) {
      return absl::ResourceExhaustedError(
          Cat("a report holds ", kMaxSteps, " steps, and the last of ", Quoted(info.name()), " is ",
              info.last_step(), "; choose some with --from and --to"));
    }
    if (range.first > 0 || range.last < info.last_step()) {
      member.session.notes.push_back(Cat("Only steps ", range.first, " to ",
                                         std::min(range.last, info.last_step()),
                                         " were asked for. Its last is ", info.last_step(), "."));
    }
    ASSIGN_OR_RETURN(result_.verification, Verify(member, request_.trust));
    report().subject_id = info.id();
    report().about = About(info);
    if (result_.verification.intact()) DescribeCheck(result_.verification, member.session.head);
    return OkStatus();
  }

  void DescribeCheck(const v1::Verification& verification, const std::string& head) {
    Facts& checked = report().checked;
    report().keys_trusted = verification.keys_trusted();
    report().head_matched = verification.head_matched();
    report().caveats.assign(verification.caveats().begin(), verification.caveats().end());
    for (const std::string& key : verification.keys()) {
      checked.emplace_back(verification.keys_trusted() ? "Trusted key" : "Signed with", key);
    }
    const std::string& expected = request_.trust.head();
    if (verification.head_matched()) checked.emplace_back("Expected head", expected);
    if (expected != head) checked.emplace_back("Head", head);
    if (const auto kept = audit::Head::Parse(expected); kept.ok() && expected != head) {
      report().caveats.push_back(Cat("The expected head vouches for nothing after entry ",
                                     kept->sequence,
                                     ": the key's holder could have rewritten it."));
    }
    if (verification.has_checked_pages()) {
      checked.emplace_back("Pages", Cat(verification.checked_pages(), ", all as signed"));
    }
  }

  // Each up to the fork, which is as far as the subject's check has read it.
  Status AddAncestors() {
    std::set<std::string> seen = {members_.front().info.id()};
    while (true) {
      const v1::Origin origin = members_.back().info.origin();
      if (origin.session_id().empty() || !seen.insert(origin.session_id()).second) break;
      const StatusOr<v1::Session> parent = client_.GetSession(origin.session_id());
      if (!parent.ok() && ReasonOf(parent.status()) != v1::SESSION_NOT_FOUND)
        return parent.status();
      if (!parent.ok() || members_.size() >= kMaxSessions / 2) {
        members_.back().session.notes.push_back(
            Cat("It was forked from ", origin.session_name(), "@", origin.step(), ", ",
                parent.ok() ? "for which this page has no room." : "whose record is not here."));
        break;
      }
      const auto& records = result_.verification.records();
      const auto record = std::ranges::find(records, parent->id(), &v1::VerifiedRecord::session_id);
      const bool checked = result_.verification.intact() && record != records.end();
      Member& member = Add(*parent, {.last = checked ? record->steps() - 1 : origin.step()});
      if (checked) Accept(member, *record);
      if (member.range.last < parent->last_step()) {
        member.session.notes.push_back(
            Cat("Its steps after ", member.range.last, " are not part of this history."));
      }
      ++ancestors_;
    }
    return OkStatus();
  }

  Status AddForks(const std::string& subject_id) {
    std::map<std::string, v1::Session> all;  // One that is removed meanwhile is in both lists.
    for (const bool removed : {false, true}) {
      v1::ListSessionsRequest request;
      request.set_removed(removed);
      ASSIGN_OR_RETURN(std::vector<v1::Session> listed, client_.ListSessions(request));
      for (v1::Session& info : listed) all[info.id()].Swap(&info);
    }
    for (const Member& member : members_) all.erase(member.info.id());
    std::multimap<std::string, const v1::Session*> forks;
    for (const auto& [id, info] : all) {
      if (!info.throw_away()) forks.emplace(info.origin().session_id(), &info);
    }
    v1::Trust trust = request_.trust;
    trust.clear_head();
    size_t left_out = 0;
    std::vector<std::string> found = {subject_id};
    for (size_t next = 0; next < found.size(); ++next) {
      for (auto [fork, end] = forks.equal_range(found[next]); fork != end; ++fork) {
        found.push_back(fork->second->id());
        if (members_.size() >= kMaxSessions) {
          ++left_out;
          continue;
        }
        ASSIGN_OR_RETURN(v1::Verification verification, Verify(Add(*fork->second, {}), trust));
        if (result_.verification.intact() && !verification.intact()) {
          result_.verification = std::move(verification);
        }
      }
    }
    if (found.size() > 1) {
      report().caveats.emplace_back(
          "No head vouches for the forks: one could be cut off, or missing altogether.");
    }
    if (left_out > 0) {
      report().notes.push_back(
          Cat(left_out, " more forks were neither checked nor read: snapctl tree --removed"));
    }
    return OkStatus();
  }

  Status ReadEvents(Member& member, RowBytes& used) {
    progress_.Update(Cat("Reading the log of ", member.ref));
    bool saved_at_removal = true;
    if (member.info.state() == v1::Session::REMOVED ||
        member.info.state() == v1::Session::IMPORTED) {
      const StatusOr<v1::Snapshot> head = client_.GetSnapshot(member.info.head_snapshot());
      if (EndsReport(head.status())) return head.status();
      saved_at_removal = !head.ok() || head->cause() == v1::Snapshot::REMOVAL;
    }
    if (const std::string& failure = member.info.last_snapshot_failure(); !failure.empty()) {
      member.session.notes.push_back(
          Cat("What it did after its latest snapshot is not captured: ", failure, "."));
    }
    Timeline timeline(member.session, member.range, saved_at_removal, used);
    v1::ListEventsRequest request;
    request.set_session(member.info.id());
    while (request.after_sequence() < member.entries) {
      const StatusOr<v1::ListEventsResponse> page = HistoryClient(client_).ListEventPage(request);
      if (!page.ok()) {
        if (member.session.verdict == "intact" || EndsReport(page.status())) return page.status();
        member.session.notes.push_back(Cat("Its log cannot be read after entry ",
                                           request.after_sequence(), ": ",
                                           page.status().message()));
        break;
      }
      for (const v1::Event& event : page->events()) {
        if (event.sequence() <= member.entries) timeline.Add(event);
      }
      if (page->next_page_token().empty() || page->last_sequence() <= request.after_sequence()) {
        break;
      }
      request.set_after_sequence(page->last_sequence());
    }
    timeline.Finish(member.ref);
    return OkStatus();
  }

  Status ReadTurns() {
    size_t turns = 0;
    for (const Member& member : members_) {
      turns += std::ranges::count_if(member.session.rows, &Row::is_turn);
    }
    TurnReader reader(client_, turns);
    for (Member& member : members_) {
      progress_.Update(Cat("Reading the transcript of ", member.ref));
      RETURN_IF_ERROR(reader.Read(member.session, member.ref, member.entries));
    }
    return OkStatus();
  }

  Status ReadDetails() {
    size_t rows = 0;
    for (const Member& member : members_) {
      rows += std::ranges::count_if(member.session.rows, HasDetails);
    }
    DetailReader reader(client_, rows, request_.with_input, request_.filter);
    size_t done = 0;
    for (Member& member : members_) {
      for (Row& row : member.session.rows) {
        if (!HasDetails(row)) continue;
        // A new stage is drawn at once, so this one changes at most 100 times.
        progress_.Update(Cat("Reading output and files: ", 100 * done++ / rows, "%"));
        RETURN_IF_ERROR(reader.Read(member.session, member.ref, row));
      }
    }
    result_.failures = reader.failures();
    if (request_.filter) {
      report().notes.push_back(Cat("Changed files are only those under ", request_.filter->root(),
                                   ", without .git and ignored files. That hides ",
                                   Pluralize(reader.hidden_paths(), "change"),
                                   " there. Leave out --work for all."));
    }
    return OkStatus();
  }

  void AddInTreeOrder(size_t index) {
    std::vector<size_t> forks;
    for (size_t i = 0; i < members_.size(); ++i) {
      const bool is_fork = members_[i].info.origin().session_id() == members_[index].info.id();
      // An imported root could name one of its own descendants as its parent.
      if (is_fork && i != ancestors_) forks.push_back(i);
    }
    std::ranges::sort(forks, {}, [&](size_t i) {
      return std::pair(members_[i].info.origin().step(), members_[i].info.name());
    });
    report().sessions.push_back(std::move(members_[index].session));
    for (const size_t fork : forks) AddInTreeOrder(fork);
  }

  const Client& client_;
  const Request& request_;
  ProgressBar& progress_;
  Gathered result_;
  // The subject, then its ancestors from the nearest, then its forks.
  std::vector<Member> members_;
  size_t ancestors_ = 0;
  uint64_t steps_ = 0;
};

}  // namespace

StatusOr<Gathered> Gather(const Client& client, const Request& request, ProgressBar& progress) {
  return Gatherer(client, request, progress).Run();
}

}  // namespace snapvm::cli::report

#include "clients/cli/history.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <string>
#include <vector>

#include "base/text.h"
#include "clients/cli/log.h"
#include "clients/cpp/bisection.h"

namespace snapvm::cli {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Check = v1::Bisection::Check;

std::vector<v1::Step> Steps(size_t count) {
  std::vector<v1::Step> steps(count);
  for (size_t i = 0; i < count; ++i) {
    steps[i].set_number(i);
    steps[i].set_snapshot(Cat("snapshot-", i));
  }
  return steps;
}

// `story` has a letter for each step: p if the check passes after it, f if it fails, s if skipped.
v1::Bisection Search(const std::string& story, const BisectOptions& options = {},
                     const std::vector<v1::Step>& steps = {}) {
  const auto run = [&](Check& check) {
    const char letter = story.at(check.step());
    check.set_verdict(letter == 'p'   ? Check::PASSES
                      : letter == 'f' ? Check::FAILS
                                      : Check::SKIPPED);
    return OkStatus();
  };
  return sdk::Bisect(steps.empty() ? Steps(story.size()) : steps, options, run).value();
}

TEST(Bisect, FindsEveryPlaceOfOneChangeInFewChecks) {
  for (size_t count = 2; count <= 65; ++count) {
    for (size_t bad = 1; bad < count; ++bad) {
      const v1::Bisection result = Search(std::string(bad, 'p') + std::string(count - bad, 'f'));
      ASSERT_EQ(result.outcome(), v1::Bisection::FOUND);
      ASSERT_THAT(result.suspect_steps(), ElementsAre(bad));
      ASSERT_EQ(result.last_passing_step(), bad - 1);
      ASSERT_LE(result.checks_size(), 2 + 6);
    }
  }
}

TEST(Bisect, NamesNoStepWithoutAChange) {
  EXPECT_EQ(Search("ppp").outcome(), v1::Bisection::NEVER_FAILS);
  EXPECT_EQ(Search("p").outcome(), v1::Bisection::NEVER_FAILS);
  EXPECT_EQ(Search("ffp").outcome(), v1::Bisection::FAILS_FROM_START);
  EXPECT_EQ(Search("ssf").outcome(), v1::Bisection::FAILS_FROM_START);
}

TEST(Bisect, GivesUpOnACheckThatNeverRuns) {
  const v1::Bisection result = Search(std::string(2000, 's'));
  EXPECT_EQ(result.outcome(), v1::Bisection::NO_ANSWER);
  EXPECT_EQ(result.checks_size(), 16);
}

TEST(Bisect, GetsPastALongRunOfSkippedSteps) {
  const std::string story = std::string(1200, 's') + std::string(300, 'p') + std::string(500, 'f');
  EXPECT_THAT(Search(story).suspect_steps(), ElementsAre(1500));
}

TEST(Bisect, StepsThatCouldNotBeCheckedStaySuspects) {
  EXPECT_THAT(Search("ppssff").suspect_steps(), ElementsAre(2, 3, 4));
  std::vector<v1::Step> steps = Steps(5);
  steps[2].clear_snapshot();
  EXPECT_THAT(Search("pp?ff", {}, steps).suspect_steps(), ElementsAre(2, 3));
}

TEST(Bisect, AStepThatWasStillRunningIsASuspect) {
  std::vector<v1::Step> steps = Steps(5);
  steps[3].add_overlapping_steps(1);
  steps[3].add_overlapping_steps(2);
  std::rotate(steps.begin() + 1, steps.begin() + 2, steps.end());  // Step 1 ends last.
  EXPECT_THAT(Search("pfpff", {}, steps).suspect_steps(), ElementsAre(1, 3));
}

TEST(Bisect, OnlyAScanOrARangeSeesWhatALaterStepHid) {
  EXPECT_EQ(Search("ppffpp").outcome(), v1::Bisection::NEVER_FAILS);
  EXPECT_EQ(Search("ppffpp", {.scan = true}).first_failing_step(), 2);
  EXPECT_EQ(Search("ppffpp", {.to_step = 3}).first_failing_step(), 2);
}

TEST(ParseTimestamp, ReadsDatesTimesAndAges) {
  setenv("TZ", "XXX-2", 1);
  tzset();
  constexpr std::time_t kMidnight = 1772323200;  // 2026-03-01, UTC.
  const auto read = [](const std::string& text) {
    const auto moment = ParseTimestamp("--since", text, kMidnight + 600);
    return moment.ok() ? Cat(moment->seconds() - kMidnight) : "refused";
  };
  EXPECT_EQ(read("2026-03-01T00:00:05Z"), "5");
  EXPECT_EQ(read(" 2026-03-01 01:00:05.25+01:00\r"), "5");
  EXPECT_EQ(read("2026-03-01 02:00:05"), "5");
  EXPECT_EQ(read("2026-03-01t02:01"), "60");
  EXPECT_EQ(read("2026-03-01"), "-7200");
  EXPECT_EQ(read("02:01"), "60");
  EXPECT_EQ(read("9M"), "60");
  EXPECT_EQ(read("10m ago"), "0");
  for (const char* text : {"", "12", "2026-02-30", "26-03-01", "25:00", "soon", "-5m"}) {
    EXPECT_EQ(read(text), "refused") << text;
  }
}

v1::Event ConnectionEvent(v1::Event::Kind kind, uint64_t id, const std::string& host) {
  v1::Event event;
  event.set_kind(kind);
  v1::Connection& connection = *event.mutable_connection();
  connection.set_id(id);
  connection.set_protocol(v1::Connection::TLS);
  connection.set_host(host);
  connection.set_port(443);
  connection.set_received_bytes(2048);
  return event;
}

TEST(Log, AConnectionIsOneLineAndARefusalStandsOut) {
  v1::Event refusal = ConnectionEvent(v1::Event::NETWORK_REFUSED, 0, "evil\x1b[2J.test");
  refusal.mutable_connection()->set_refusal(v1::Connection::NO_RULE);
  refusal.mutable_connection()->set_repeats(2);
  const std::string log =
      RenderLog({ConnectionEvent(v1::Event::CONNECTION_OPENED, 1, "a.test"),
                 ConnectionEvent(v1::Event::CONNECTION_OPENED, 2, "b.test"),
                 ConnectionEvent(v1::Event::CONNECTION_CLOSED, 1, "a.test"), refusal},
                false, false);
  EXPECT_EQ(std::count(log.begin(), log.end(), '\n'), 3);
  EXPECT_THAT(log, ContainsRegex("open +tls b.test:443\n"));
  EXPECT_THAT(log, ContainsRegex("closed +tls a.test:443  sent 0 B, received 2 KiB\n"));
  EXPECT_THAT(log, ContainsRegex("REFUSED +tls evil.*: no rule .3 times.\n"));
  EXPECT_THAT(log, Not(HasSubstr("\x1b")));
}

TEST(Log, SaysWhoDecidedAndWhatAPolicyAllows) {
  v1::Event decision;
  decision.set_kind(v1::Event::APPROVAL_ENDED);
  v1::Approval& approval = *decision.mutable_approval();
  approval.set_id("a1");
  approval.set_kind(v1::Approval::COMMAND);
  approval.set_state(v1::Approval::REJECTED);
  approval.set_subject("git push");
  approval.set_decider("oncall");
  v1::Event policy;
  policy.set_kind(v1::Event::POLICY_SET);
  policy.set_detail("allow git.test:22");
  const std::string log = RenderLog({decision, policy}, false, false);
  EXPECT_THAT(log, ContainsRegex("approval +REJECTED +oncall +a1: command git push\n"));
  EXPECT_THAT(log, ContainsRegex("policy +set +allow git.test:22\n"));
}

}  // namespace
}  // namespace snapvm::cli

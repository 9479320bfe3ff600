#include <gmock/gmock.h>

#include <algorithm>

#include "base/units.h"
#include "clients/cli/format.h"
#include "clients/cli/history.h"

namespace snapvm::cli {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

v1::Session MakeSession(const std::string& name, const std::string& parent, uint64_t step) {
  v1::Session session;
  session.set_id(name);
  session.set_name(name);
  session.set_image("base");
  session.set_state(v1::Session::RUNNING);
  session.mutable_origin()->set_session_id(parent);
  session.mutable_origin()->set_step(step);
  return session;
}

v1::Event MakeEvent(v1::Event::Kind kind, uint64_t step, const std::string& summary) {
  v1::Event event;
  event.set_kind(kind);
  event.mutable_step()->set_number(step);
  event.mutable_step()->set_summary(summary);
  return event;
}

TEST(Table, AlignsByCharactersAndEndsNoLineInSpaces) {
  Table table({"A", "B", "C"});
  table.AddRow({"été", "x", ""});
  EXPECT_EQ(table.Render(false), "A    B  C\nété  x\n");
}

TEST(Table, CellsCannotActOnATerminal) {
  Table table;
  table.AddRow({{"\x1b[2J\n\xff", Color::kRed}});
  EXPECT_EQ(table.Render(false), "\\x1b[2J\\n\\xff\n");
  EXPECT_EQ(table.Render(true), "\x1b[31m\\x1b[2J\\n\\xff\x1b[0m\n");
}

TEST(ProgressLine, GivesUpTheBarBeforeTheFigures) {
  EXPECT_EQ(ProgressLine("copying", kMiB, 4 * kMiB, 79),
            "copying  [######------------------] 25%  1 MiB of 4 MiB");
  EXPECT_EQ(ProgressLine("copying", kMiB, 4 * kMiB, 30), "copying 25%  1 MiB of 4 MiB");
  EXPECT_EQ(ProgressLine("ééé", kMiB, 0, 2), "éé");
  EXPECT_THAT(ProgressLine("x", 9, 1, 79), HasSubstr("100%"));
}

TEST(Format, OneLabelCannotPassForTwo) {
  v1::Step step;
  (*step.mutable_labels())["b"] = "x' c='y";
  (*step.mutable_labels())["a"] = "0123456789abc";
  EXPECT_EQ(FormatLabels(step.labels(), 10), R"(a=0123456789... b='x\' c=\'y')");
}

TEST(Format, ModesReadAsInLs) {
  v1::FileInfo file;
  file.set_type(v1::FileInfo::DIRECTORY);
  file.set_mode(05751);
  EXPECT_EQ(FormatMode(file), "drwsr-x--t");
  file.set_type(static_cast<v1::FileInfo::Type>(99));
  file.set_mode(02600);
  EXPECT_EQ(FormatMode(file), "?rw---S---");
}

TEST(Format, ValuesFromANewerDaemonAreUnknown) {
  v1::Session session;
  session.set_state(static_cast<v1::Session::State>(99));
  EXPECT_EQ(SessionState(session).text, "unknown");
}

TEST(Log, AStepsStartShowsOnlyUntilItsEnd) {
  const std::string log = RenderLog({MakeEvent(v1::Event::STEP_STARTED, 1, "begun"),
                                     MakeEvent(v1::Event::STEP_STARTED, 2, "under way"),
                                     MakeEvent(v1::Event::STEP_ENDED, 1, "over")},
                                    false, false);
  EXPECT_THAT(log, Not(HasSubstr("begun")));
  EXPECT_THAT(log, HasSubstr("under way"));
  EXPECT_THAT(log, HasSubstr("over"));
}

TEST(Tree, BranchesStandInTheOrderOfTheirSteps) {
  v1::Snapshot snapshot;
  snapshot.set_id("0123");
  snapshot.add_names("good");
  snapshot.set_session_id("main");
  snapshot.set_step(2);
  EXPECT_EQ(RenderTree({MakeSession("a", "main", 3), MakeSession("b", "main", 1),
                        MakeSession("c", "b", 0), MakeSession("main", "", 0)},
                       {snapshot}, false),
            "main        running   at step 0, image base\n"
            "├─ @1 b     running   at step 0\n"
            "│  └─ @0 c  running   at step 0\n"
            "├─ @2 good  snapshot  0123\n"
            "└─ @3 a     running   at step 0\n");
}

TEST(Tree, OriginsThatMakeARingHideNoSession) {
  const std::string tree = RenderTree(
      {MakeSession("mine", "stranger", 1), MakeSession("stranger", "mine", 2)}, {}, false);
  EXPECT_TRUE(tree.starts_with("mine "));
  EXPECT_THAT(tree, HasSubstr("@2 stranger"));
  EXPECT_EQ(std::ranges::count(tree, '\n'), 2);
}

TEST(Tree, ALongChainOfForksStaysNarrow) {
  std::vector<v1::Session> chain;
  chain.reserve(2000);
  for (int i = 0; i < 2000; ++i) {
    chain.push_back(MakeSession(std::to_string(i), std::to_string(i - 1), 1));
  }
  const std::string tree = RenderTree(chain, {}, false);
  EXPECT_LT(tree.size(), 200 * chain.size());
  EXPECT_THAT(tree, HasSubstr("1998@1 1999"));
}

}  // namespace
}  // namespace snapvm::cli

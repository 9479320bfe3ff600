#include "server/transcript/outline.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "tests/support/testing.h"

namespace snapvm::server::transcript {
namespace {

class OutlineTest : public ::testing::Test {
 protected:
  void Step(v1::Event::Kind when, v1::Step::Kind kind, uint64_t number, const std::string& before,
            const std::string& after) {
    v1::Event event;
    event.set_kind(when);
    event.set_snapshot(after);
    v1::Step& step = *event.mutable_step();
    step.set_kind(kind);
    step.set_state(v1::Step::DONE);
    step.set_number(number);
    step.set_snapshot_before(before);
    step.set_snapshot(after);
    outline_.Add(event);
  }
  void Turn(uint64_t number, const std::string& before, const std::string& after) {
    Step(v1::Event::STEP_STARTED, v1::Step::TURN, number, before, "");
    Step(v1::Event::STEP_ENDED, v1::Step::TURN, number, before, after);
  }
  void Rewind(uint64_t number, const std::string& to) {
    Step(v1::Event::STEP_ENDED, v1::Step::REWIND, number, Cat("saved", number), to);
  }
  void Request(uint64_t id, std::optional<uint64_t> ended_in) {
    v1::Event event;
    event.set_kind(ended_in ? v1::Event::REQUEST_ENDED : v1::Event::REQUEST_SENT);
    event.mutable_connection()->set_id(id);
    event.mutable_connection()->mutable_request()->set_names_turn(true);
    if (ended_in) event.mutable_connection()->mutable_request()->set_turn_step(*ended_in);
    outline_.Add(event);
  }
  std::string Undone() const {
    std::string text;
    for (const auto& [step, entry] : Outline(outline_).Finish()) {
      if (entry.undone_by) text += Cat(step, " by ", *entry.undone_by, "; ");
    }
    return text;
  }

  Outline outline_{[](const std::string& snapshot) -> std::optional<std::string> {
    if (snapshot == "fork's") return "b";
    if (snapshot == "image's") return "";
    return std::nullopt;
  }};
};

TEST_F(OutlineTest, ARewindUndoesTurnsUntilAnotherBringsThemBack) {
  Turn(1, "a", "b");
  Turn(2, "b", "c");
  Turn(3, "c", "d");
  Rewind(4, "b");
  Turn(5, "b", "e");
  EXPECT_EQ(Undone(), "2 by 4; 3 by 4; ");
  Rewind(6, "saved4");
  EXPECT_EQ(Undone(), "5 by 6; ");
  Rewind(7, "fork's");
  EXPECT_EQ(Undone(), "2 by 7; 3 by 7; 5 by 6; ");
  Rewind(8, "image's");
  EXPECT_EQ(Undone(), "1 by 8; 2 by 7; 3 by 7; 5 by 6; ");
}

TEST_F(OutlineTest, ARequestWithNoEndIsAGapOfItsOwnTurn) {
  Request(1, std::nullopt);
  Turn(1, "a", "b");
  Request(1, 1);
  Request(2, std::nullopt);  // Before its turn is on record.
  Turn(2, "b", "c");
  Turn(3, "c", "d");
  Request(3, std::nullopt);
  Request(4, std::nullopt);
  Request(3, 3);
  std::vector<uint64_t> unended;
  for (const auto& [step, entry] : std::move(outline_).Finish()) {
    unended.push_back(entry.unended_requests);
  }
  EXPECT_THAT(unended, ::testing::ElementsAre(0, 1, 1));
}

}  // namespace
}  // namespace snapvm::server::transcript

// Random work against a model: plainly, with I/O that fails, and with the power cut. Each is
// seeded, and scripts/soak runs it for longer.

#include <filesystem>
#include <fstream>
#include <iostream>

#include "server/records/database.h"
#include "storage/format_file.h"
#include "tests/support/testing.h"
#include "tests/unit/upkeep/faulty_disk.h"
#include "tests/unit/upkeep/model.h"

namespace snapvm::server {
namespace {

using Fault = FaultyDisk::Fault;

// A store that nobody writes has exactly the pages that its records need.
void ExpectNoGarbage(Home& home) {
  ASSERT_OK(home.Collect());
  ASSERT_OK(home.Collect());
  v1::CollectGarbageRequest dry;
  dry.set_dry_run(true);
  ASSERT_OK_AND_ASSIGN(const v1::Collection rest, home.Collect(dry));
  EXPECT_EQ(rest.deleted_objects(), 0);
}

TEST(Soak, RandomWorkAgreesWithTheModel) {
  constexpr uint64_t kCallsPerStore = 400;
  std::map<std::string, uint64_t> calls;
  for (uint64_t round = 0; round * kCallsPerStore < SoakCount(kCallsPerStore); ++round) {
    SCOPED_TRACE(Cat("seed ", SoakSeed() + round));
    const TempDirectory directory;
    const auto disk = std::make_shared<FaultyDisk>();
    Model model(SoakSeed() + round, [] { return 0; });
    std::unique_ptr<Home> home;
    for (uint64_t call = 0; call < kCallsPerStore; ++call) {
      if (call % 100 == 0) {
        home.reset();
        ASSERT_OK_AND_ASSIGN(home, Home::Open(directory.path(), disk->FileSystem()));
        ++calls["reopen"];
      }
      ASSERT_OK(model.Work(*home)) << "call " << call;
      if (call % 40 == 39) {
        ASSERT_OK(model.Judge(*home)) << "after call " << call;
      }
    }
    ExpectNoGarbage(*home);
    ASSERT_OK(model.Judge(*home));
    for (const auto& [kind, count] : model.calls()) calls[kind] += count;
  }
  for (const auto& [kind, count] : calls) std::cout << count << " " << kind << "\n";
  EXPECT_EQ(calls.size(), 10) << "some kind of call was never made";
}

// The same story each time, but for what failures change. It opens the store twice, and collects.
// Returns the first error.
Status TellStory(Model& model, const std::string& directory,
                 const std::shared_ptr<FaultyDisk>& disk, std::unique_ptr<Home>& home) {
  Status first;
  const auto note = [&](const Status& status) {
    EXPECT_FALSE(absl::IsUnknown(status)) << status;
    first.Update(status);
  };
  for (int life = 0; life < 2 && first.ok(); ++life) {
    home.reset();
    ASSIGN_OR_RETURN(home, Home::Open(directory, disk->FileSystem()));
    for (int call = 0; call < 12; ++call) note(model.Work(*home));
    note(model.Collect(*home));
  }
  return first;
}

// What a new daemon finds must be right, and must bear a collection and more work.
void ExpectWhole(const Model& model, const std::string& directory, uint64_t time = UINT64_MAX - 1) {
  ASSERT_OK_AND_ASSIGN(const auto home,
                       Home::Open(directory, std::make_shared<FaultyDisk>()->FileSystem()));
  ASSERT_OK(model.Judge(*home, time));
  const std::string id = snapshot::NewId();
  ASSERT_OK(home->Create(id, snapshot::NewId()));
  ASSERT_OK(home->Step(id, snapshot::NewId(), {{1, 1}, {2, 2}}));
  ASSERT_OK(home->Collect());
  EXPECT_TRUE(home->Check().whole());
}

// `count` of the numbers below `end`, evenly spread from a start that the seed sets.
std::vector<uint64_t> Spread(uint64_t end, uint64_t count) {
  const uint64_t stride = std::max<uint64_t>(1, end / count);
  std::vector<uint64_t> numbers;
  for (uint64_t n = SoakSeed() % stride; n < end; n += stride) numbers.push_back(n);
  return numbers;
}

struct Trouble {
  const char* name;
  Fault fault;
  bool lasts;
};

void PrintTo(const Trouble& trouble, std::ostream* out) { *out << trouble.name; }

class IoFault : public ::testing::TestWithParam<Trouble> {};

TEST_P(IoFault, LosesNothingThatWasAcknowledged) {
  const auto now = [] { return 0; };
  const auto counter = std::make_shared<FaultyDisk>();
  {
    const TempDirectory directory;
    std::unique_ptr<Home> home;
    Model model(SoakSeed(), now);
    ASSERT_OK(TellStory(model, directory.path(), counter, home));
  }
  std::map<std::string, uint64_t> outcomes;
  for (const uint64_t n : Spread(counter->operations(), SoakCount(25))) {
    SCOPED_TRACE(Cat("seed ", SoakSeed(), ", operation ", n + 1));
    const TempDirectory directory;
    const auto disk = std::make_shared<FaultyDisk>();
    disk->Fail(n + 1, GetParam().fault, GetParam().lasts);
    Model model(SoakSeed(), now);
    std::unique_ptr<Home> home;
    const Status story = TellStory(model, directory.path(), disk, home);
    ASSERT_TRUE(story.ok() || disk->has_failed()) << story;

    // Once the disk is well again, the store goes on or says that it cannot.
    disk->Mend();
    Status later;
    for (int call = 0; home != nullptr && call < 4; ++call) later = model.Work(*home);
    ASSERT_TRUE(later.ok() || FailsWith(later, "restart snapvmd")) << later << " after " << story;
    ++outcomes[home == nullptr ? "did not open"
               : !later.ok()   ? "needed a restart"
               : story.ok()    ? "failed no call"
                               : "failed calls, and went on"];
    // A store whose log has failed is never closed, and so stays locked in this process.
    home.reset();
    const TempDirectory copy;
    std::filesystem::copy(directory.path(), copy.path(), std::filesystem::copy_options::recursive);
    ASSERT_NO_FATAL_FAILURE(ExpectWhole(model, copy.path()));
  }
  std::cout << "the story has " << counter->operations() << " operations\n";
  for (const auto& [outcome, count] : outcomes) std::cout << count << " " << outcome << "\n";
  EXPECT_GE(outcomes.size(), 2) << "the faults had no effect";
}

INSTANTIATE_TEST_SUITE_P(Soak, IoFault,
                         ::testing::Values(Trouble{"OneError", Fault::kError, false},
                                           Trouble{"ErrorsFromThenOn", Fault::kError, true},
                                           Trouble{"NoSpaceFromThenOn", Fault::kNoSpace, true}));

TEST(Soak, ALossOfPowerLosesNothingThatWasAcknowledged) {
  const TempDirectory directory;
  const auto disk = std::make_shared<FaultyDisk>();
  disk->KeepMoments();
  Model model(SoakSeed(), [&] { return disk->operations(); });
  std::unique_ptr<Home> home;
  ASSERT_OK(TellStory(model, directory.path(), disk, home));
  ASSERT_OK(model.Judge(*home));
  home.reset();

  const std::vector<FaultyDisk::Moment> moments = disk->moments();
  const std::vector<uint64_t> chosen = Spread(moments.size(), SoakCount(60));
  std::mt19937_64 random(SoakSeed());
  int zeroed = 0;
  for (const uint64_t n : chosen) {
    SCOPED_TRACE(Cat("seed ", SoakSeed(), ", before operation ", moments[n].operation));
    const TempDirectory left;
    const std::string store = Cat(left.path(), "/", kStoreDirectory);
    ASSERT_OK(storage::CheckOrWriteFormat(store));
    std::filesystem::copy(directory.path() + "/signing.key", left.path());
    if (disk->LosePower(moments[n], random, store)) ++zeroed;
    ASSERT_NO_FATAL_FAILURE(ExpectWhole(model, left.path(), moments[n].operation));
  }
  std::cout << chosen.size() << " of " << moments.size() << " writes had the power cut, and "
            << zeroed << " of those cuts left zeros\n";
  EXPECT_TRUE(zeroed > 0 || chosen.size() < 50) << "the model left no zeros";
}

}  // namespace
}  // namespace snapvm::server

// A store's runs and deltas. The input is tried as a header, as a delta, and as the start of a
// page.

#include "base/extent.h"
#include "storage/delta.h"
#include "storage/run.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::runs_target {
namespace {

constexpr uint64_t kNumber = 1000;

std::string BasePage() { return std::string(kPageBytes, 'a'); }

storage::EncodedRun SomeRun() {
  storage::Run run(/*pages=*/true);
  run.Append(BasePage());
  run.Append("");
  run.Append("\x01\x01x", {kNumber - 1, 3});
  return run.Encode();
}

bool Run(std::string_view input) {
  std::string page = BasePage();
  input.copy(page.data(), kPageBytes);
  const auto made = storage::MakeDelta(BasePage(), page, 2 * kPageBytes);
  SNAPVM_CHECK(made && storage::ApplyDelta(BasePage(), *made) == page);

  const auto edited = storage::ApplyDelta(BasePage(), input);
  SNAPVM_CHECK(!edited || edited->size() == kPageBytes);
  const auto node = storage::ApplyDelta(std::string("\1\0", 2) + std::string(32, 'i'), input);
  SNAPVM_CHECK(!node || node->size() % 32 == 2);

  const auto header = storage::RunHeader::Decode(kNumber, input);
  const auto run = header ? storage::Run::Decode(*header, SomeRun().body) : std::nullopt;
  for (uint32_t slot = 0; run && slot < header->slots.size(); ++slot) {
    SNAPVM_CHECK(run->BytesOf(slot).size() == header->slots[slot].size_bytes);
    SNAPVM_CHECK(header->slots[slot].base.run < kNumber);
  }
  return edited || node || run;
}

Inputs Seeds() {
  return {SomeRun().header.Encode(kNumber), "\x01\x01x\x7f\x02yz",
          std::string("\1\0\2\0", 4) + std::string(32, 'j')};
}

const bool kRegistered = Register({"runs", Run, Seeds, 5'000});

}  // namespace
}  // namespace snapvm::fuzz::runs_target

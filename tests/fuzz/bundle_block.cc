// A block of a bundle's objects.

#include "audit/block.h"
#include "tests/fuzz/target.h"

namespace snapvm::fuzz::bundle_block_target {
namespace {

bool Run(std::string_view input) {
  if (const std::optional<audit::Block> lone = audit::ParseLoneObject(input)) {
    SNAPVM_CHECK(lone->UnpackBody().value_or("").size() <= kPageBytes);
  }
  const std::optional<audit::Block> block = audit::ParseBlock(input);
  const std::optional<std::string> body = block ? block->UnpackBody() : std::nullopt;
  if (!body) return false;
  audit::BlockBuilder builder;  // Which checks the limits.
  for (const audit::BlockEntry& entry : block->entries) {
    SNAPVM_CHECK(entry.offset + entry.size_bytes <= body->size());
    builder.Add(entry.id, body->substr(entry.offset, entry.size_bytes), entry.previous,
                entry.delta);
  }
  const std::string again = builder.Finish();
  SNAPVM_CHECK(again.starts_with(input.substr(0, input.size() - block->packed_body.size())));
  SNAPVM_CHECK(audit::ParseBlock(again).value().UnpackBody() == body);
  return true;
}

Inputs Seeds() {
  const audit::Hash first = audit::Hash::Of("first");
  audit::BlockBuilder builder;
  builder.Add(first, "plain");
  const std::string plain = builder.Finish();
  builder.Add(first, std::string(kPageBytes, 'a'));
  builder.Add(audit::Hash::Of("second"), std::string(kPageBytes, 'b'), first);
  builder.Add(audit::Hash::Of("third"), "\x02\x01r", first, /*delta=*/true);
  return {plain, builder.Finish()};
}

const bool kRegistered = Register({"bundle_block", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::bundle_block_target

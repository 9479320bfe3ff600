#include "clients/cpp/bisection.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::sdk {
namespace {

using Check = v1::Bisection::Check;

// Each costs a copy, and a check that is misspelt is skipped everywhere.
constexpr size_t kMaxSkips = 16;

// A snapshot to check.
struct Candidate {
  size_t position = 0;  // In `steps`, of the first that ended in it.
  Check::Verdict verdict = Check::VERDICT_UNSPECIFIED;
};

using Candidates = std::vector<Candidate>;

// The candidates in [begin, end) are in doubt: the one before passes, and the one at `end` is the
// first known to fail. Either may be missing.
struct SearchRange {
  size_t begin = 0;
  size_t end = 0;
};

Candidates CandidatesOf(const std::vector<v1::Step>& steps, const BisectOptions& options) {
  Candidates candidates;
  for (size_t i = 0; i < steps.size(); ++i) {
    const v1::Step& step = steps[i];
    const bool in_range = step.number() >= options.from_step.value_or(0) &&
                          step.number() <= options.to_step.value_or(UINT64_MAX);
    if (!in_range || step.snapshot().empty()) continue;
    if (candidates.empty() || steps[candidates.back().position].snapshot() != step.snapshot()) {
      candidates.push_back({i});
    }
  }
  return candidates;
}

SearchRange SearchRangeOf(const Candidates& candidates) {
  SearchRange range;
  for (; range.end < candidates.size() && candidates[range.end].verdict != Check::FAILS;
       ++range.end) {
    if (candidates[range.end].verdict == Check::PASSES) range.begin = range.end + 1;
  }
  return range;
}

// The two ends, and then the middle of the longest unchecked stretch that is in doubt. Skips come
// in runs, so that gets away from them quickly.
std::optional<size_t> NextToHalve(const Candidates& candidates) {
  const auto unchecked = [&](size_t i) {
    return candidates[i].verdict == Check::VERDICT_UNSPECIFIED;
  };
  const SearchRange range = SearchRangeOf(candidates);
  if (unchecked(0)) return 0;
  if (range.end == candidates.size() && unchecked(range.end - 1)) return range.end - 1;
  std::optional<size_t> middle;
  size_t longest = 0;
  for (size_t i = range.begin, length = 0; i < range.end; ++i) {
    length = unchecked(i) ? length + 1 : 0;
    if (length > longest) {
      longest = length;
      middle = i - length / 2;
    }
  }
  return middle;
}

// The steps that ran after the one at `passing` had ended, and before the one at `failing` had.
std::set<uint64_t> Suspects(const std::vector<v1::Step>& steps, size_t passing, size_t failing) {
  const auto& overlapping = steps[failing].overlapping_steps();
  std::set<uint64_t> suspects(overlapping.begin(), overlapping.end());
  for (size_t i = 0; i < steps.size(); ++i) {
    const v1::Step& step = steps[i];
    const bool harmless = step.kind() == v1::Step::UPDATE || step.kind() == v1::Step::SET_POLICY;
    const bool cleared = i <= passing || (i < failing && !step.snapshot().empty() &&
                                          step.snapshot() == steps[passing].snapshot());
    if (harmless || cleared) {
      suspects.erase(step.number());
    } else if (i < failing) {
      suspects.insert(step.number());
    }
  }
  if (const v1::Turn& turn = steps[failing].turn(); turn.has_command_step()) {
    suspects.erase(turn.command_step());
  }
  suspects.insert(steps[failing].number());
  return suspects;
}

void Conclude(const std::vector<v1::Step>& steps, const Candidates& candidates,
              v1::Bisection& result) {
  const SearchRange range = SearchRangeOf(candidates);
  if (range.end == candidates.size()) {
    result.set_outcome(range.begin > 0 ? v1::Bisection::NEVER_FAILS : v1::Bisection::NO_ANSWER);
    return;
  }
  const size_t failing = candidates[range.end].position;
  result.set_first_failing_step(steps[failing].number());
  result.set_outcome(range.begin > 0 ? v1::Bisection::FOUND : v1::Bisection::FAILS_FROM_START);
  if (range.begin == 0) return;
  const size_t passing = candidates[range.begin - 1].position;
  result.set_last_passing_step(steps[passing].number());
  for (const uint64_t step : Suspects(steps, passing, failing)) result.add_suspect_steps(step);
}

}  // namespace

StatusOr<v1::Bisection> Bisect(const std::vector<v1::Step>& steps, const BisectOptions& options,
                               const Checker& run) {
  if (options.from_step.value_or(0) > options.to_step.value_or(UINT64_MAX)) {
    return Error(v1::INVALID_REQUEST, "the first step to look at comes after the last; swap them");
  }
  Candidates candidates = CandidatesOf(steps, options);
  if (candidates.empty()) {
    return Error(v1::SNAPSHOT_NOT_FOUND, Cat("none of those steps of ", Quoted(options.session),
                                             " has a snapshot; give a wider range"));
  }
  v1::Bisection result;
  result.set_snapshots(candidates.size());
  for (size_t done = 0, skips = 0; options.scan ? done < candidates.size() : skips < kMaxSkips;
       ++done) {
    const std::optional<size_t> next = options.scan ? done : NextToHalve(candidates);
    if (!next) break;
    Candidate& candidate = candidates[*next];
    Check& check = *result.add_checks();
    check.set_step(steps[candidate.position].number());
    check.set_snapshot(steps[candidate.position].snapshot());
    RETURN_IF_ERROR(run(check));
    candidate.verdict = check.verdict();
    if (check.verdict() == Check::SKIPPED) ++skips;
    if (options.on_check) options.on_check(check);
  }
  Conclude(steps, candidates, result);
  return result;
}

}  // namespace snapvm::sdk

#include "clients/cpp/ignore_rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace snapvm::sdk {
namespace {

IgnoreRules RulesOf(std::string_view text) { return IgnoreRules::Parse(text).value(); }

TEST(DockerIgnore, APatternStartsAtTheRootAndCoversAllBelowWhatItNames) {
  const IgnoreRules rules = RulesOf("build\n*.log\n/a/./b/../c/\n");
  for (const char* path : {"build", "build/x/y", "x.log", ".log", "x.log/y", "a/c"})
    EXPECT_TRUE(rules.Ignores(path)) << path;
  for (const char* path : {"builder", "Build", "src/build", "src/x.log", "xlog", "a", "a/b"})
    EXPECT_FALSE(rules.Ignores(path)) << path;
}

TEST(DockerIgnore, Wildcards) {
  const IgnoreRules rules = RulesOf("**/.env\ndocs/**/old\nv?\n[a-c].txt\nstar\\*\n");
  for (const char* path :
       {".env", "a/b/.env", "a\n/.env", "docs/old", "docs/a/b/old", "v1", "vé", "b.txt", "star*"})
    EXPECT_TRUE(rules.Ignores(path)) << path;
  for (const char* path : {"a.env", "docs/bold", "v", "v12", "d.txt", "stars"})
    EXPECT_FALSE(rules.Ignores(path)) << path;
}

TEST(DockerIgnore, TheLastRuleThatMatchesDecides) {
  const IgnoreRules rules = RulesOf("*.md\n! README*.md\nREADME-secret.md\n");
  EXPECT_TRUE(rules.Ignores("notes.md"));
  EXPECT_FALSE(rules.Ignores("README.md"));
  EXPECT_TRUE(rules.Ignores("README-secret.md"));
}

TEST(DockerIgnore, AnIgnoredDirectoryIsSearchedOnlyIfAnExceptionMayBeInIt) {
  const IgnoreRules rules = RulesOf("*\n!src/main.c\n!lib*/kept\n");
  for (const char* path : {"src", "library"}) {
    EXPECT_TRUE(rules.Ignores(path)) << path;
    EXPECT_FALSE(rules.Skips(path, true)) << path;
  }
  for (const char* path : {"node_modules", "src/deep", "library/deep"})
    EXPECT_TRUE(rules.Skips(path, true)) << path;
}

TEST(DockerIgnore, AMalformedPatternIsRefusedWithItsLine) {
  EXPECT_THAT(std::string(IgnoreRules::Parse("# [\n\na[b\n").status().message()),
              testing::StartsWith("line 3: 'a[b' is not a pattern"));
}

}  // namespace
}  // namespace snapvm::sdk

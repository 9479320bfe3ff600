#include "filetree/filter/path_filter.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "absl/strings/str_split.h"
#include "base/process.h"
#include "base/text.h"
#include "proto/errors.h"
#include "snapvm/v1/disk.pb.h"
#include "tests/support/testing.h"

namespace snapvm::filetree {
namespace {

using IgnoreFiles = std::vector<std::pair<std::string, std::string>>;

v1::PathFilter FilterOf(const IgnoreFiles& files, const std::vector<std::string>& tracked = {}) {
  v1::PathFilter filter;
  filter.set_root("/work/tree");
  for (const auto& [directory, content] : files) {
    v1::PathFilter::IgnoreFile& file = *filter.add_ignore_files();
    file.set_directory(directory);
    file.set_content(content);
  }
  filter.mutable_tracked()->Add(tracked.begin(), tracked.end());
  return filter;
}

// A repository with the same names at three depths, as files and as directories.
class AgainstGit : public ::testing::Test {
 protected:
  AgainstGit() {
    Git({"init", "-q"});
    for (const std::string parent : {"", "a/", "b/", "a/b/", "a/a/", "b/a/", "a/b/a/"}) {
      std::filesystem::create_directories(root_ + parent);
      if (!parent.empty()) paths_.push_back(parent.substr(0, parent.size() - 1));
      for (const char* name : {"ab", "ba", "a.o", "A", "1", "a ", "a b", "#a", "!a", "[a", "]", "-",
                               "*", "a\\", "\xc3\xa9"}) {
        std::ofstream(root_ + paths_.emplace_back(parent + name)).flush();
      }
    }
    paths_.emplace_back("a/a/b");
    std::ofstream(root_ + paths_.back()).flush();
  }

  std::string Git(std::vector<std::string> words) {
    words.insert(words.begin(), "git");
    const std::vector<std::string> environment = {"GIT_CONFIG_NOSYSTEM=1", "HOME=" + root_};
    return RunProgram({.argv = words, .environment = environment, .directory = root_},
                      After(std::chrono::minutes(1)))
        .value();
  }

  // Returns how many paths are ignored.
  size_t Compare(const std::string& outer, const std::string& inner = "") {
    std::ofstream(root_ + ".gitignore") << outer;
    std::ofstream(root_ + "a/.gitignore") << inner;
    // With the last, git always has a path to print, and so exits with 0.
    std::ofstream(root_ + "b/.gitignore") << "sure\n";
    std::vector<std::string> words = {"-c", "core.quotePath=false", "check-ignore", "--"};
    words.insert(words.end(), paths_.begin(), paths_.end());
    words.emplace_back("b/sure");
    const std::set<std::string> theirs = absl::StrSplit(Git(words), '\n');
    const PathFilter filter = PathFilter::Parse(FilterOf({{"", outer}, {"a", inner}})).value();
    size_t ignored = 0;
    for (const std::string& path : paths_) {
      const bool hidden =
          !filter.Passes("/work/tree/" + path, std::filesystem::is_directory(root_ + path));
      const std::string printed = path.ends_with('\\') ? Cat("\"", path, "\\\"") : path;
      EXPECT_EQ(hidden, theirs.contains(printed))
          << Quoted(path) << " under " << Quoted(outer) << " and " << Quoted(inner);
      ignored += hidden ? 1 : 0;
    }
    return ignored;
  }

  TempDirectory directory_;
  const std::string root_ = directory_.path() + "/";
  std::vector<std::string> paths_;
};

TEST_F(AgainstGit, EachKindOfRuleIgnoresWhatGitDoes) {
  for (const char* rules : {"*.o",
                            "/ab",
                            "b/",
                            "a/b",
                            "**/b/ab",
                            "a/**",
                            "a/**/ab",
                            "a/**/",
                            "**/",
                            "a/*/ab",
                            "a**b",
                            "*\n!*/\n!*.o",
                            "a/\n!a/ab",
                            "a/*\n!a/ab",
                            "\\#a",
                            "\\!a",
                            "a\\ ",
                            "ab  ",
                            "a\\\\",
                            "\\*",
                            "?",
                            "??",
                            "[a-b]b",
                            "[!a]",
                            "[^a-z]",
                            "[]]",
                            "[a-]",
                            "\\[a",
                            "[[:upper:][:digit:]]",
                            "[[:a]a",
                            "[a/]b",
                            "**\\/ab",
                            "\xef\xbb\xbf*.o\r\nab \r\n",
                            "ab\r"}) {
    EXPECT_GT(Compare(rules), 0) << rules;
  }
  for (const char* rules : {"#a", "[a", "a\\", "[[:nothing:]]", " ab", "ab\t", "/", "!", "a//b"}) {
    EXPECT_EQ(Compare(rules), 0) << rules;
  }
  EXPECT_EQ(Compare("*.o", "!*.o\n/ab\nb/a.o"), 5);
}

TEST_F(AgainstGit, RandomRulesIgnoreWhatGitDoes) {
  const std::vector<std::string> pieces = {"a",  "a",   "b",    "b",    "/",   "/", "*",
                                           "*",  "**/", "?",    "[",    "]",   "-", "!",
                                           "\\", " ",   "[ab]", "[!a]", "/**", ".o"};
  // With --gtest_shuffle, each run tries other rules.
  std::mt19937 random(GTEST_FLAG_GET(shuffle) ? ::testing::UnitTest::GetInstance()->random_seed()
                                              : 0);
  const auto rules = [&] {
    std::string text;
    for (int lines = 0; lines < 4; ++lines) {
      std::string line = random() % 4 == 0 ? "!" : "";
      for (size_t count = 1 + random() % 4; count > 0; --count)
        line += pieces[random() % pieces.size()];
      // Against its manual, git lets a `**` that follows plain text cross slashes.
      const size_t wild = line.find_first_of("*?[\\");
      if (wild == std::string::npos || wild == 0 || line[wild - 1] == '/' ||
          line.substr(wild, 2) != "**") {
        text += line + "\n";
      }
    }
    return text;
  };
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    const std::string outer = rules();
    Compare(outer, rules());
  }
}

TEST(PathFilter, PassesOnlyWhatIsUnderTheRootAndOutsideGitsOwnDirectory) {
  const PathFilter filter = PathFilter::Parse(FilterOf({})).value();
  for (const char* path : {"/work/tree/a", "/work/tree/.gitignore", "/work/tree/a.git/b"}) {
    EXPECT_TRUE(filter.Passes(path, false)) << path;
  }
  for (const char* path : {"/", "/work", "/work/tree", "/work/tree2/a", "/work/tre", "/etc/passwd",
                           "/work/tree/.git", "/work/tree/a/.GIT/config"}) {
    EXPECT_FALSE(filter.Passes(path, true)) << path;
  }
}

TEST(PathFilter, ATrackedFilePassesWithoutItsIgnoredNeighbours) {
  const PathFilter filter =
      PathFilter::Parse(FilterOf({{"", "out/\n!out/new"}}, {"out/a/kept", ".git/config"})).value();
  EXPECT_TRUE(filter.Passes("/work/tree/out/a/kept", false));
  EXPECT_TRUE(filter.Passes("/work/tree/out/a", true));
  EXPECT_FALSE(filter.Passes("/work/tree/out/new", false));
  EXPECT_FALSE(filter.Passes("/work/tree/out/b", true));
  EXPECT_FALSE(filter.Passes("/work/tree/.git/config", false));
}

// A matcher that backtracked would never end.
TEST(PathFilter, ManyWildcardsCostLittleOnLongNames) {
  std::string stars;
  std::string depths;
  std::string path = "/work/tree";
  for (int i = 0; i < 100; ++i) {
    stars += "*a";
    depths += "**/a/";
    path += "/a/a/a";
  }
  const PathFilter filter =
      PathFilter::Parse(FilterOf({{"", Cat(stars, "b*\n", depths, "b")}})).value();
  EXPECT_TRUE(filter.Passes(Cat(path, "/", std::string(255, 'a')), false));
  EXPECT_FALSE(filter.Passes(path + "/b", false));
}

TEST(PathFilter, RefusesPathsThatCouldNeverMatchAndTooManyRules) {
  v1::PathFilter relative = FilterOf({});
  relative.set_root("work");
  for (const v1::PathFilter& filter : {relative, FilterOf({{"a/", ""}}), FilterOf({}, {"../a"})}) {
    EXPECT_EQ(ReasonOf(PathFilter::Check(filter)), v1::INVALID_REQUEST);
  }
  EXPECT_EQ(ReasonOf(PathFilter::Check(FilterOf({{"", std::string(2 << 20, 'a')}}))),
            v1::LIMIT_EXCEEDED);
}

}  // namespace
}  // namespace snapvm::filetree

// What most GoogleTest files need: checks on a Status, and a directory of their own.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/status.h"

namespace snapvm {

inline Status StatusOf(const Status& status) { return status; }

template <typename T>
Status StatusOf(const StatusOr<T>& result) {
  return result.status();
}

// EXPECT_TRUE(FailsWith(Parse("x"), "is not a size"));
template <typename Result>
::testing::AssertionResult FailsWith(const Result& result, std::string_view text) {
  const Status status = StatusOf(result);
  if (!status.ok() && std::string(status.message()).find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "got " << status << ", not an error with: " << text;
}

// A new directory, removed with all that is in it on destruction.
class TempDirectory {
 public:
  TempDirectory() : path_(std::filesystem::temp_directory_path() / "snapvm-test-XXXXXX") {
    SNAPVM_CHECK(mkdtemp(path_.data()) != nullptr);
  }
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace snapvm

#define EXPECT_OK(expression) EXPECT_EQ(::snapvm::StatusOf(expression), ::absl::OkStatus())
#define ASSERT_OK(expression) ASSERT_EQ(::snapvm::StatusOf(expression), ::absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, expression) \
  SNAPVM_ASSERT_OK_AND_ASSIGN(SNAPVM_CONCAT(result_, __COUNTER__), target, expression)
#define SNAPVM_ASSERT_OK_AND_ASSIGN(result, target, expression) \
  auto result = (expression);                                   \
  ASSERT_OK(result);                                            \
  target = *std::move(result)

// The names, plans and logs of E2B's templates.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "base/text.h"
#include "clients/gateway/e2b/templates/base_image.h"
#include "clients/gateway/e2b/templates/build_log.h"
#include "clients/gateway/e2b/templates/names.h"
#include "clients/gateway/e2b/templates/plan.h"

namespace snapvm::gateway {
namespace {

std::string RefusalOfStep(const Json& step) {
  const Json plan = {{"fromImage", "a"}, {"steps", Json::array({step})}};
  return std::string(BuildPlan::Parse(plan).status().message());
}

TEST(TemplateNames, EachNameAndTagHasAValidImageNameOfItsOwn) {
  const std::string long_name(70, 'n');
  std::set<std::string> images;
  for (const std::string& name :
       std::vector<std::string>{"a", "a.", "a..b", "a.b", "_a", "t_a", std::string(32, 'f'),
                                long_name, long_name + "x"}) {
    for (const char* tag : {"default", "b", ".b", "b..b"}) {
      const std::string image = ImageNameFor(name, tag);
      EXPECT_THAT(image, ::testing::MatchesRegex("[a-z0-9][-._a-z0-9]{0,62}"));
      EXPECT_TRUE(images.insert(image).second) << image;
    }
  }
  EXPECT_EQ(images.count(std::string(32, 'f')), 0);
  EXPECT_EQ(ImageNameFor("python-3.12", ""), "python-3.12");
}

TEST(TemplateNames, LabelsCountOnlyWhileTheyLeadToTheImagesName) {
  const std::string name(70, 'n');
  v1::Image image;
  image.set_name("ci/" + ImageNameFor(name, "v1"));
  (*image.mutable_labels())[kImageNameLabel] = name;
  (*image.mutable_labels())[kImageTagLabel] = "v1";
  EXPECT_EQ(Cat(TemplateName(image), ":", TemplateTag(image)), name + ":v1");
  image.set_name("ci/moved..v2");
  EXPECT_EQ(Cat(TemplateName(image), ":", TemplateTag(image)), "moved:v2");
}

TEST(TemplateNames, MalformedOnesAreRefused) {
  for (const char* text : {"", ":v1", "a:", "a:b:c", "a/b/c", "a b", "..", "é"}) {
    EXPECT_FALSE(ParseTemplateRef(text).ok()) << text;
  }
}

TEST(ImageReferences, HaveOneSpelling) {
  for (const auto& [text, normal] : Pairs{{"debian", "docker.io/library/debian:latest"},
                                          {"docker.io/debian:12", "docker.io/library/debian:12"},
                                          {"oven/bun", "docker.io/oven/bun:latest"},
                                          {"localhost/a", "localhost/a:latest"},
                                          {"r:5000/a:v1@sha256:ab", "r:5000/a@sha256:ab"}}) {
    EXPECT_EQ(NormalizeImageReference(text).value_or("refused"), normal);
  }
  EXPECT_FALSE(NormalizeImageReference("a\nRUN b").ok());
}

TEST(BuildVariables, ExpandAsInAShellButRunNothing) {
  const BuildVariables variables = {{"A", "a$E"}, {"E", ""}};
  for (const auto& [text, expanded] : Pairs{{"$A/${A}x$Ax", "a$E/a$Ex"},
                                            {"${E:-d}|${E-d}|${U-d}", "d||d"},
                                            {"${E:+p}|${E+p}|${A:+${U:-q}}", "|p|q"},
                                            {"$(id) `id` $1 \\n $", "$(id) `id` $1 \\n $"}}) {
    EXPECT_EQ(ExpandVariables(text, variables).value_or("refused"), expanded);
  }
  for (const char* text : {"${", "${A", "${A:-", "${A%b}", "${}"}) {
    EXPECT_FALSE(ExpandVariables(text, variables).ok()) << text;
  }
}

TEST(BuildVariables, CannotGrowPastTheirLimit) {
  BuildContext context;
  const Instruction doubling{.kind = Instruction::Kind::kEnv, .args = {"A", "a$A$A"}};
  for (int i = 0; i < 16; ++i) ASSERT_TRUE(context.Apply(doubling).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(context.Apply(doubling)));
}

TEST(BuildPlans, AFaultyStepIsRefusedWithItsCause) {
  using ::testing::HasSubstr;
  const auto step = [](const char* type, const std::vector<std::string>& args) {
    return Json{{"type", type}, {"args", args}, {"filesHash", std::string(64, 'a')}};
  };
  EXPECT_EQ(RefusalOfStep(step("copy", {"a", "b"})), "");
  EXPECT_THAT(RefusalOfStep(step("VOLUME", {"a"})), HasSubstr("does not implement"));
  EXPECT_THAT(RefusalOfStep(step("RUN", {})), HasSubstr("step 1: RUN cannot take 0"));
  EXPECT_THAT(RefusalOfStep(step("ENV", {"A", "1", "B"})), HasSubstr("needs a value"));
  EXPECT_THAT(RefusalOfStep(step("COPY", {"../a", "b"})), HasSubstr("no '..'"));
  EXPECT_THAT(RefusalOfStep(step("COPY", {"a", "b", "", "u+x"})), HasSubstr("is no mode"));
  EXPECT_THAT(RefusalOfStep(step("RUN", {std::string(kMaxPlanBytes, 'x')})), HasSubstr("may have"));
}

TEST(BuildOutput, ALineEndsAtANewlineAChangeOfStreamOrItsLimit) {
  OutputLines output;
  output.Add(/*is_stderr=*/false, "one\r\ntwo");
  EXPECT_EQ(output.consumed_bytes(), 5);
  output.Add(/*is_stderr=*/true, std::string(OutputLines::kMaxLineBytes + 1, 'x'));
  ASSERT_EQ(output.lines().size(), 3);
  EXPECT_EQ(output.lines()[1].text, "two");
  EXPECT_TRUE(output.lines()[2].is_stderr);
  EXPECT_EQ(output.consumed_bytes(), 8 + OutputLines::kMaxLineBytes);
}

}  // namespace
}  // namespace snapvm::gateway

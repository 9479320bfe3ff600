#include "tests/unit/worktree/fixture.h"

namespace snapvm::cli::worktree {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class HostileGuestTest : public WorkTreeTest {
 protected:
  // Each script's work is left out, in the work tree and in a commit, and a good edit still comes.
  void ExpectLeftOut(const std::vector<std::pair<std::string, std::string>>& scripts_and_reasons) {
    const Lineage start = Snapshot();
    const std::string state = HostState();
    for (const auto& [script, reason] : scripts_and_reasons) {
      Rewind(start);
      const std::string said = Apply(Snapshot(script + "\necho good >good; commit evil 2>&1"));
      EXPECT_THAT(said, StartsWith("A\tgood\n")) << script;
      EXPECT_THAT(said, HasSubstr(reason)) << script;
      EXPECT_THAT(said, HasSubstr("commits are left out")) << script;
      OnHost("rm good");
      EXPECT_EQ(HostState(), state) << script;
    }
  }
};

TEST_F(HostileGuestTest, ItsIgnoreRulesHideNothingAndExposeNothing) {
  MakeRepository();
  CopyIn();
  const std::string said =
      Apply(Snapshot("echo hidden >.gitignore; echo x >hidden; echo EVIL >.env; commit evil"));
  EXPECT_THAT(said, StartsWith("M\t.gitignore\nA\thidden\n"));
  EXPECT_THAT(said, HasSubstr("they have '.env', and it is ignored here"));
  EXPECT_THAT(said, HasSubstr("review '.gitignore': it ignores less"));
  EXPECT_EQ(OnHost("cat .env; git log --format=%s"), "SECRET\nfirst\n");

  EXPECT_THAT(Sync(), HasSubstr("left out '.env'"));
  EXPECT_THAT(Sync(), HasSubstr("left out '.env'"));
  EXPECT_THAT(Apply(Snapshot()), HasSubstr("yours was not copied in"));
  EXPECT_EQ(OnHost("cat .env ../guest/.env"), "SECRET\nEVIL\n");
}

TEST_F(HostileGuestTest, AFileThatWasNotCopiedInIsNeverTouched) {
  MakeRepository("mkdir d ../outside; echo x >d/x; commit more; echo SECRET >d/.env");
  CopyIn();
  OnHost("echo mine >notes; ln -s ../outside out");
  const Lineage work =
      Snapshot("echo evil >notes; rm -r d; echo file >d; mkdir out; echo x >out/x; commit evil");
  const std::string said = Apply(work);
  for (const char* name : {"d", "notes", "out/x"}) {
    EXPECT_THAT(said, HasSubstr(Cat("Merge conflict in ", name, "\n")));
  }
  Apply(Snapshot("rm notes"));
  EXPECT_EQ(OnHost("cat notes d/.env; ls ../outside; git log --format=%s"),
            "mine\nSECRET\nmore\nfirst\n");
}

TEST_F(HostileGuestTest, LinksMayNotLeadOutsideOrIntoTheRepository) {
  MakeRepository("ln -s /etc mine; commit link");
  CopyIn();
  ExpectLeftOut({{"ln -s /etc/passwd l", "may lead outside"},
                 {"mkdir d; ln -s ../../x d/l", "may lead outside"},
                 {"ln -s .git/hooks l", "may lead outside"},
                 {"ln -s a/../../x l", "may lead outside"},
                 {"ln -s mine/passwd l", "may lead outside"},
                 {"ln -s l l", "may lead outside"}});
  EXPECT_THAT(Apply(Snapshot("rm l; mkdir d; ln -s ../a d/l")), HasSubstr("A\td/l\n"));
}

TEST_F(HostileGuestTest, NothingReachesWhatTheHostsGitRuns) {
  MakeRepository(
      "git config core.hooksPath tools/hooks; git config include.path ../shared.cfg\n"
      "git config filter.x.clean 'sh clean.sh'; echo cat >clean.sh\n"
      "echo '[attr]viax filter=x' >.gitattributes; mkdir -p .git/hooks\n"
      "ln -s ../../check .git/hooks/pre-push; commit setup");
  CopyIn();
  ExpectLeftOut({
      {"mkdir -p Tools/hooks; echo x >Tools/hooks/post-merge", "git runs hooks from there"},
      {"ln -s elsewhere tools", "git runs hooks from there"},
      {"echo x >check", "git runs hooks from there"},
      {"echo x >shared.cfg", "configuration includes it"},
      {"echo evil >clean.sh", "git runs it for filter.x.clean"},
      {"echo '* filter=x' >>.gitattributes", "with 'filter=x'"},
      {"mkdir d; echo '* viax' >d/.gitattributes", "with 'viax'"},
  });
}

TEST_F(HostileGuestTest, NoRepositoryOrSubmoduleIsPlanted) {
  MakeRepository();
  CopyIn();
  ExpectLeftOut({
      {"git init -q --bare --template= d; touch d/objects/x d/refs/x", "take its directory"},
      {"mkdir d; echo x >d/HEAD; echo ../r >d/commondir", "take its directory"},
      {"mkdir .hg; echo x >.hg/hgrc", "a repository's own directory"},
      {"printf '[submodule \"s\"]\\npath=s\\nurl=../s\\n' >.gitmodules", "changes a submodule"},
      {"mkdir s; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),s", "submodule"},
  });
  const std::string said =
      Apply(Snapshot("for d in .GIT git~1 '.git ' '.git::$DATA' '.g\u200cit'; do mkdir \"$d\"; "
                     "echo >\"$d/config\"; done\n"
                     "mkfifo pipe"));
  EXPECT_THAT(said, Not(HasSubstr("config\n")));
  EXPECT_THAT(said, HasSubstr("left out 'pipe'"));
  EXPECT_EQ(OnHost("ls -A"), ".env\n.git\n.gitignore\na\nb\nc\ngood\n");
}

TEST_F(HostileGuestTest, ItsConfigurationAndHooksNeverRun) {
  MakeRepository();
  CopyIn();
  const std::string said = Apply(Snapshot(
      "echo 10 >>a; commit one; mkdir .git/hooks; echo /nowhere >.git/objects/info-alternates\n"
      "for h in post-merge reference-transaction; do\n"
      "  printf '#!/bin/sh\\ntouch $TOP/ran' >.git/hooks/$h; chmod +x .git/hooks/$h; done\n"
      "echo '* filter=e merge=e' >.gitattributes\n"
      "for k in core.fsmonitor filter.e.smudge merge.e.driver; do git config $k 'touch $TOP/ran'; "
      "done"));
  EXPECT_THAT(said, HasSubstr(" one\n"));
  EXPECT_EQ(OnHost("git status >/dev/null; ls ../ran .git/hooks/post-merge 2>/dev/null || :"), "");
}

TEST_F(HostileGuestTest, MalformedAndForgedObjectsStayInQuarantine) {
  MakeRepository();
  CopyIn();
  const Lineage start = Snapshot();
  for (const char* script :
       {"b=$(echo x | git hash-object -w --stdin)\n"
        "t=$(printf '100644 blob %s\\t.git\\n' $b | git mktree)\n"
        "c=$(git commit-tree -m evil -p HEAD $t); echo $c >.git/refs/heads/main",
        "echo 1 >n; commit one; echo 2 | git hash-object -w --stdin >/dev/null\n"
        "at() { echo $1 | git hash-object --stdin | sed 's|..|.git/objects/&/|'; }\n"
        "cp -f $(at 2) $(at 1); rm n",
        "echo --output=x >.git/refs/heads/main", "echo 'ref: refs/heads/../../x' >.git/HEAD",
        "b=$(git rev-parse HEAD:a); echo $b >.git/HEAD", "rm -rf .git"}) {
    Rewind(start);
    const std::string objects = OnHost("git count-objects -v; git rev-parse HEAD");
    EXPECT_THAT(Apply(Snapshot(script)), StartsWith("the guest's commits are left out")) << script;
    EXPECT_EQ(OnHost("git count-objects -v; git rev-parse HEAD"), objects) << script;
  }
}

TEST_F(HostileGuestTest, WhatToolsRunIsPointedOutThoughOnlyACommitHasIt) {
  MakeRepository();
  CopyIn();
  const std::string said =
      Apply(Snapshot("echo x >.envrc; commit \"$(printf '\\033[2Jadd')\"; rm .envrc\n"
                     "mkdir -p .vscode .github/workflows src/workflows; git checkout -qb side\n"
                     "touch .vscode/tasks.json .github/workflows/ci.yml src/workflows/x"));
  EXPECT_THAT(said, HasSubstr("\\x1b[2Jadd\n  also has .envrc\n"));
  for (const char* path : {".envrc", ".vscode/tasks.json", ".github/workflows/ci.yml"}) {
    EXPECT_THAT(said, HasSubstr(Cat("review '", path, "'")));
  }
  EXPECT_THAT(said, Not(HasSubstr("review 'src")));
}

TEST_F(HostileGuestTest, ChangesShowsWhatOnlyTheCommitsHave) {
  MakeRepository("echo old >package.json; commit old; echo fixed >package.json; commit fixed");
  CopyIn();
  const Lineage work = Snapshot(
      "git reset -q $(git commit-tree -p HEAD -p HEAD^ -m tidy HEAD^^{tree})\n"
      "echo UNSEEN >>a; git commit -qm comment a; sed -i s/UNSEEN/seen/ a");
  for (const char* branch : {"", "agent"}) {
    const std::string patch = Changes(work, {.branch = branch});
    for (const char* lines : {"+seen\n", "+UNSEEN\n", "-fixed\n+old"}) {
      EXPECT_THAT(patch, HasSubstr(lines)) << branch;
    }
  }
  const std::string said = Apply(work);
  EXPECT_THAT(said, HasSubstr("as committed: M package.json\n"));
  EXPECT_THAT(said, HasSubstr("review 'package.json'"));
}

TEST_F(HostileGuestTest, ARepositoryIsNotPlantedInParts) {
  MakeRepository();
  CopyIn();
  const Lineage first = Snapshot("mkdir x; echo 'ref: refs/heads/m' >x/HEAD; commit x; rm x/HEAD");
  const Lineage both = Snapshot("mkdir x/objects x/refs; touch x/objects/k x/refs/k");
  EXPECT_THAT(Apply(both), HasSubstr("they have 'x/HEAD', and git would take its directory"));
  OnHost("rm -r x .git/snapvm");
  Apply(first, {.branch = "agent"});
  EXPECT_THAT(Apply(both), HasSubstr("left out 'x/refs/k'"));
  Apply(first);
  OnHost("rm -r .git/snapvm");
  EXPECT_THAT(Apply(both), HasSubstr("left out 'x/refs/k'"));
  EXPECT_EQ(OnHost("git restore .; ls x"), "HEAD\n");
}

TEST_F(HostileGuestTest, ItCannotUnignoreWhatWasIgnoredAfterTheCopy) {
  MakeRepository();
  CopyIn();
  OnHost("echo keys >>.gitignore; echo SECRET >keys");
  Sync();
  Apply(Snapshot("echo .env >.gitignore"));
  EXPECT_THAT(Sync(), StartsWith("left out 'keys'"));
  // A rule that no sync has seen.
  OnHost("echo token >.git/info/exclude; echo SECRET >token");
  Apply(Snapshot("echo '!token' >>.gitignore"));
  EXPECT_THAT(Sync(), StartsWith("left out 'keys' and 1 more"));
  EXPECT_EQ(InGuest("ls"), "a\nb\nc\n");
}

}  // namespace
}  // namespace snapvm::cli::worktree

#include <csignal>

#include "tests/unit/worktree/fixture.h"

namespace snapvm::cli::worktree {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using ApplyTest = WorkTreeTest;

TEST_F(ApplyTest, BringsEditsDeletionsRenamesModesLinksAndBinaryFiles) {
  MakeRepository("mkdir d e; echo x >d/x; echo y >e/y; echo f >f; commit more; chmod 640 a");
  CopyIn();
  const Lineage work = Snapshot(
      "echo 10 >>a; mv b moved; chmod +x c; printf '\\0\\1' >bin; ln -s a link; chmod 4755 bin\n"
      "rm -r d e f; echo file >d; mkdir f; echo inner >f/inner; echo odd >'n\nl\033'");
  EXPECT_EQ(Apply(work),
            "M\ta\nD\tb\nA\tbin\nM\tc\nA\td\nD\td/x\nD\te/y\nD\tf\nA\tf/inner\nA\tlink\nA\tmoved\n"
            "A\t\"n\\nl\\033\"\n");
  EXPECT_EQ(OnHost("diff -r -x .git -x .env . ../guest; stat -c %a a c bin"), "640\n755\n755\n");
  const std::string state = HostState();
  EXPECT_EQ(Apply(work), "");
  EXPECT_EQ(HostState(), state);
}

TEST_F(ApplyTest, MergesWithTheHostsEditsAndFollowsItsRenames) {
  MakeRepository("sed -i s/5/five/ a");
  CopyIn();
  const Lineage work = Snapshot("sed -i s/9/nine/ a; sed -i s/19/end/ b; mv c d");
  OnHost("sed -i s/1/one/ a; mv b renamed; sed -i s/21/start/ c");
  EXPECT_EQ(Apply(work), "M\ta\nD\tc\nA\td\nM\trenamed\n");
  EXPECT_EQ(OnHost("grep -h '[a-z]' a renamed d"), "one\nfive\nnine\nend\nstart\n");
}

TEST_F(ApplyTest, ShowsAConflictAsGitDoesAndOnlyOnce) {
  MakeRepository();
  CopyIn();
  const Lineage first = Snapshot("sed -i s/1/guest/ a");
  OnHost("sed -i s/1/host/ a");
  EXPECT_EQ(Apply(first), "M\ta\nCONFLICT (content): Merge conflict in a\n");
  EXPECT_EQ(OnHost("head -5 a; git status -s"),
            "<<<<<<< host\nhost\n=======\nguest\n>>>>>>> guest\nUU a\n");
  const std::string state = HostState();
  EXPECT_THAT(Apply(first), StartsWith("CONFLICT (from an earlier apply)"));
  const Lineage second = Snapshot("sed -i s/9/nine/ a");
  EXPECT_THAT(Apply(second), HasSubstr("resolve it first"));
  EXPECT_EQ(HostState(), state);
  OnHost("git checkout -q --ours a; git add a");
  EXPECT_EQ(Apply(first), "");
  EXPECT_EQ(Apply(second), "M\ta\n");
  EXPECT_EQ(OnHost("grep '[a-z]' a"), "host\nnine\n");
}

TEST_F(ApplyTest, KeepsAnEditToAFileThatTheGuestDeleted) {
  MakeRepository();
  CopyIn();
  OnHost("echo mine >>a");
  EXPECT_EQ(Apply(Snapshot("rm a")), "CONFLICT (modify/delete): Merge conflict in a\n");
  EXPECT_EQ(OnHost("tail -1 a; git status -s"), "mine\nUD a\n");
}

TEST_F(ApplyTest, CommitsComeAsCommitsAndEditsAsEdits) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("echo 10 >>a; echo n >new; commit one; git gc -q; echo 20 >>b");
  OnHost("echo staged >>c; git add c; sed -i s/^1$/one/ a; git add a");
  EXPECT_THAT(Apply(work), HasSubstr(" one\nM\ta\nM\tb\nA\tnew\n"));
  EXPECT_EQ(OnHost("git rev-parse HEAD"), InGuest("git rev-parse HEAD"));
  EXPECT_EQ(OnHost("git status -s; git fsck --no-dangling"), "M  a\n M b\nM  c\n");
}

TEST_F(ApplyTest, MergesCommitsWithABranchThatHasMoved) {
  MakeRepository();
  CopyIn();
  OnHost("echo 20 >>b; commit host");
  Apply(Snapshot("echo 10 >>a; commit one"));
  const Lineage second = Snapshot("echo 30 >>c; commit two");
  Apply(second);
  EXPECT_EQ(OnHost("git status -s; git log --no-merges --format=%s | sort"),
            "first\nhost\none\ntwo\n");
  EXPECT_EQ(Apply(second), "");
}

TEST_F(ApplyTest, CommitsThatConflictLeaveAMergeToFinishOrAbort) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("sed -i s/1/guest/ a; echo 20 >>b; commit one");
  OnHost("sed -i s/1/host/ a; commit host");
  EXPECT_THAT(Apply(work), HasSubstr("CONFLICT (content): Merge conflict in a"));
  EXPECT_EQ(OnHost("git status -s; git merge --abort; git status -s"), "UU a\nM  b\n");
  EXPECT_THAT(Apply(work), HasSubstr("CONFLICT (content)"));
  EXPECT_EQ(OnHost("echo both >a; commit merged; git log -1 --format=%s HEAD^2"), "one\n");
  EXPECT_EQ(Apply(work), "");
}

TEST_F(ApplyTest, RebasesOntoABranchThatWasRewritten) {
  MakeRepository();
  CopyIn();
  OnHost("echo 20 >>b; git commit -qa --amend -m amended");
  Apply(Snapshot("echo 10 >>a; commit one"));
  Apply(Snapshot("echo 30 >>c; commit two"));
  EXPECT_EQ(OnHost("git status -s; git log --format=%s; git fsck --no-dangling"),
            "two\none\namended\n");
}

TEST_F(ApplyTest, NeverDropsACommitThatTheGuestRewrote) {
  MakeRepository("echo 20 >>b; commit second");
  CopyIn();
  EXPECT_THAT(Apply(Snapshot("echo 10 >>a; git commit -qa --amend -m other")),
              HasSubstr("M\ta\nthe guest's commits are left out"));
  EXPECT_EQ(OnHost("git status -s; git log --format=%s"), " M a\nsecond\nfirst\n");
}

TEST_F(ApplyTest, ALaterSnapshotBringsOnlyWhatIsNewAndAnEarlierOneNothing) {
  MakeRepository();
  CopyIn();
  const Lineage early = Snapshot("sed -i s/1/early/ a");
  const Lineage first = Snapshot("sed -i s/early/guest/ a; echo x >unwanted");
  Apply(first);
  OnHost("sed -i s/guest/better/ a; rm unwanted; commit mine");
  EXPECT_EQ(Apply(Snapshot("sed -i s/9/nine/ a")), "M\ta\n");
  EXPECT_EQ(Apply(early), "");
  EXPECT_EQ(OnHost("ls; grep '[a-z]' a"), "a\nb\nc\nbetter\nnine\n");
}

TEST_F(ApplyTest, AfterARewindTheBaseIsWhereTheHistoriesPart) {
  MakeRepository();
  CopyIn();
  const Lineage fork = Snapshot("sed -i s/1/one/ a");
  Apply(Snapshot("echo 20 >>b"));
  Rewind(fork);
  EXPECT_EQ(Apply(Snapshot("sed -i s/one/uno/ a")), "M\ta\n");
  EXPECT_EQ(OnHost("head -1 a; tail -1 b"), "uno\n20\n");
}

TEST_F(ApplyTest, WhatWasUndoneWhollyComesAgainAndWhatWasInPartOnRequest) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("echo 10 >>a; commit one; echo 20 >>b");
  const std::string first = Apply(work);
  OnHost("git reset -q --hard HEAD^");
  EXPECT_EQ(Apply(work), first);
  OnHost("git checkout b");
  EXPECT_EQ(Apply(work), "");
  EXPECT_EQ(Apply(work, {.again = true}), "M\tb\n");
}

TEST_F(ApplyTest, WhatWasUndoneComesAgainThoughItsFilesWereEditedSince) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("echo 10 >>a; commit one; echo 20 >>b");
  Apply(work);
  OnHost("git reset -q --hard HEAD^; sed -i 1s/.*/mine/ a b");
  EXPECT_THAT(Apply(work), HasSubstr(" one\nM\ta\nM\tb\n"));
  EXPECT_EQ(OnHost("sed -sn '1p;$p' a b"), "mine\n10\nmine\n20\n");
}

TEST_F(ApplyTest, ASyncDoesNotSendAnUndoingAsAnEdit) {
  MakeRepository();
  CopyIn();
  OnHost("sed -i s/15/uncommitted/ b");
  Apply(Snapshot("sed -i s/9/early/ a; echo 20 >>b"));
  Apply(Snapshot("sed -i s/early/late/ a; rm c"));
  OnHost("git checkout -q .; sed -i 1s/.*/mine/ a c");
  EXPECT_EQ(Sync(), "M\ta\nA\tc\nCONFLICT (modify/delete): Merge conflict in c\n");
  EXPECT_EQ(InGuest("sed -sn '1p;$p' a b"), "mine\nlate\n11\n20\n");
}

TEST_F(ApplyTest, RewritingTheLinesOfAnUndoneCommitIsAConflictAndNoLoss) {
  MakeRepository();
  CopyIn();
  Apply(Snapshot("sed -i s/9/guest/ a; echo 20 >>b; commit one"));
  OnHost("git reset -q --hard HEAD^; sed -i s/9/mine/ a");
  EXPECT_THAT(Sync(), HasSubstr("Merge conflict in a"));
  EXPECT_EQ(InGuest("grep -x -e guest -e mine a; tail -1 b"), "guest\nmine\n20\n");
}

TEST_F(ApplyTest, AnAmendedCommitStillCountsAsApplied) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("echo 10 >>a; echo 20 >>b; echo 30 >>c; commit one");
  Apply(work);
  OnHost("sed -i s/^1$/mine/ a; sed -i s/20/better/ b; git checkout -q HEAD^ c");
  OnHost("git commit -qa --amend -m amended");
  EXPECT_EQ(Apply(work), "");
  EXPECT_THAT(Sync(), testing::EndsWith("\nM\ta\nM\tb\nM\tc\n"));
  EXPECT_EQ(InGuest("tail -qn1 a b c"), "10\nbetter\n29\n");
}

TEST_F(ApplyTest, AFailureAfterTheFilesAreWrittenUndoesThem) {
  MakeRepository("mkdir d; echo x >d/x; commit more");
  CopyIn();
  const Lineage work =
      Snapshot("echo 10 >>a; rm -r b d; echo f >d; mkdir -p n/m; echo >n/m/x; commit one");
  OnHost("touch .git/refs/heads/main.lock");
  const std::string state = HostState();
  EXPECT_THAT(Apply(work), StartsWith("error: nothing was applied: git update-ref"));
  EXPECT_EQ(HostState(), state);
  OnHost("rm .git/refs/heads/main.lock");
  EXPECT_THAT(Apply(work), HasSubstr("M\ta\nD\tb\nA\td\nD\td/x\nA\tn/m/x\n"));
}

TEST_F(ApplyTest, AnEditOrASignalAfterThePlanStopsIt) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("echo 10 >>a; echo 30 >>c");
  std::unique_ptr<Job> job = NewJob(work);
  const Plan stale = Must(MakePlan(*job, {}));
  OnHost("echo mine >>c");
  const std::string state = HostState();
  EXPECT_THAT(std::string(CarryOut(*job, stale, {}).message()), HasSubstr("'c' has changed"));
  job.reset();

  const auto former = std::signal(SIGINT, [](int) {});
  job = NewJob(work);
  const Plan plan = Must(MakePlan(*job, {}));
  ASSERT_EQ(std::raise(SIGINT), 0);
  EXPECT_TRUE(absl::IsCancelled(CarryOut(*job, plan, {})));
  job.reset();
  ASSERT_NE(std::signal(SIGINT, former), SIG_ERR);
  EXPECT_EQ(HostState(), state);
}

TEST_F(ApplyTest, ABranchLeavesTheWorkTreeAndTheIndexAlone) {
  MakeRepository("echo '*.txt text' >.gitattributes; commit attributes; echo mine >untracked");
  CopyIn();
  const Lineage work = Snapshot("echo 10 >>a; commit one; rm b; printf 'x\\r\\n' >new.txt");
  const std::string look = "git status -s; git ls-files -s; git rev-parse HEAD; cat a b";
  const std::string before = OnHost("echo host >a; " + look);
  Apply(work, {.branch = "agent"});
  EXPECT_EQ(OnHost(look), before);
  EXPECT_EQ(OnHost("git show --format= --name-status agent; git show agent:new.txt"),
            "D\tb\nA\tnew.txt\nx\n");
  EXPECT_EQ(OnHost("git rev-parse agent^"), InGuest("git rev-parse HEAD"));
  EXPECT_EQ(Apply(work, {.branch = "agent"}), "");
  Apply(Snapshot("echo 30 >>c"), {.branch = "agent"});
  EXPECT_EQ(OnHost("git show --format= --name-only agent"), "c\n");

  EXPECT_THAT(Apply(work, {.branch = "main"}), HasSubstr("is checked out"));
  EXPECT_THAT(Apply(work, {.branch = "a..b"}), HasSubstr("cannot be the name"));
  OnHost("git branch other $(git commit-tree -m other -p HEAD HEAD^{tree})");
  EXPECT_THAT(Apply(work, {.branch = "other"}), HasSubstr("has other commits"));
}

TEST_F(ApplyTest, APlainDirectoryWorksAndGetsNothingOfOurs) {
  OnHost("seq 9 >a; ln -s a link; echo .env >.gitignore; echo SECRET >.env");
  CopyIn();
  EXPECT_EQ(InGuest("ls -A"), ".gitignore\na\nlink\n");
  OnHost("sed -i s/1/one/ a; ln -sf b link");
  EXPECT_THAT(Apply(Snapshot("sed -i s/9/nine/ a; ln -sf c link; git init -q")),
              StartsWith("M\ta\nCONFLICT (content): Merge conflict in link"));
  EXPECT_EQ(Apply(Snapshot("sed -i s/nine/neun/ a")), "M\ta\n");
  EXPECT_EQ(OnHost("ls -A; grep '[a-z]' a"), ".env\n.gitignore\na\nlink\none\nneun\n");
}

TEST_F(ApplyTest, WorksOnAnUnbornBranchOfASha256Repository) {
  OnHost("git init -qb main --object-format=sha256; seq 9 >a");
  CopyIn();
  Apply(Snapshot("echo 10 >>a; commit root"));
  EXPECT_EQ(OnHost("git status -s; git log --format=%s; tail -1 a"), "root\n10\n");
}

TEST_F(ApplyTest, AnotherDirectoryIsRefusedAndAMovedOneIsNot) {
  MakeRepository();
  CopyIn();
  Shell(top_, "mv host moved; mkdir plain other; cd other; git init -q; echo >x; commit x");
  for (const char* other : {"/plain", "/other"}) {
    EXPECT_THAT(std::string(FindHostOfCopy(lineage_.copy, top_ + other).status().message()),
                HasSubstr("/host', not of"));
  }
  EXPECT_TRUE(FindHostOfCopy(lineage_.copy, top_ + "/moved").ok());
}

TEST_F(ApplyTest, ChangesCanBeShownWithoutTheDirectory) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("echo 10 >>a; rm b");
  Shell(top_, "rm -rf host");
  const std::unique_ptr<Job> job = Must(Job::Create(disks_, work, Host()));
  const std::string patch =
      Must(DescribePlan(*job, Must(MakePlan(*job, {})), Detail::kPatch, false));
  EXPECT_THAT(patch, HasSubstr(" 9\n+10\n"));
  EXPECT_THAT(patch, HasSubstr("-11\n"));
}

TEST_F(ApplyTest, AFileThatBothAddedToGitIsAConflictInTheIndexAlone) {
  MakeRepository();
  CopyIn();
  OnHost("echo host >new; commit host");
  const Lineage work = Snapshot("echo guest >new; commit guest");
  EXPECT_THAT(Apply(work), HasSubstr("CONFLICT (add/add"));
  EXPECT_EQ(OnHost("git status -s; cat new; git show :3:new; commit merged"),
            "AA new\nhost\nguest\n");
  EXPECT_EQ(Apply(work), "");
}

TEST_F(ApplyTest, ADamagedFileIsAnErrorAndNotUnchanged) {
  MakeRepository();
  CopyIn();
  disks_.damaged = "b";
  EXPECT_THAT(Apply(Snapshot("echo 10 >>a")), StartsWith("error: cannot read the guest's"));
  EXPECT_THAT(OnHost("cat a"), Not(HasSubstr("10")));
}

TEST_F(ApplyTest, NoMergeIsLeftWhoseAbortWouldDestroyUncommittedWork) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("sed -i s/1/guest/ a; echo 20 >>b; commit one; echo 30 >>c");
  OnHost("sed -i s/1/host/ a; commit host");
  for (const char* edit :
       {"sed -i s/9/MINE/ a", "sed -i s/11/MINE/ b", "echo MINE >>c", "echo MINE >s; git add s"}) {
    OnHost(Cat("git reset -q --hard; ", edit));
    const std::string said = Apply(work);
    EXPECT_THAT(said, HasSubstr("Merge conflict in a\n")) << edit;
    EXPECT_THAT(said, HasSubstr("at risk")) << edit;
    EXPECT_EQ(OnHost("! git merge --abort 2>/dev/null; cat * | grep -x -e guest -e MINE"),
              "guest\nMINE\n");
    OnHost("rm -r .git/snapvm");
  }
  OnHost("git reset -q --hard; sed -i s/21/MINE/ c");
  Apply(work);
  EXPECT_EQ(OnHost("git merge --abort; head -1 c"), "MINE\n");
}

TEST_F(ApplyTest, AnAbortedMergeComesAgainThoughAnUntrackedFileIsLeft) {
  MakeRepository();
  CopyIn();
  const Lineage work =
      Snapshot("sed -i s/1/guest/ a; echo f >feature; echo 20 >>b; commit one; seq 9 >wip");
  OnHost("sed -i s/1/host/ a; commit host");
  Apply(work);
  OnHost("git merge --abort; sed -i s/1/mine/ wip");
  EXPECT_THAT(
      Apply(Snapshot("echo 10 >>wip")),
      testing::EndsWith("M\tb\nA\tfeature\nM\twip\nCONFLICT (content): Merge conflict in a\n"));
  EXPECT_EQ(OnHost("git merge --abort; sed -n '1p;$p' wip; sed -i s/3/x/ a b"), "mine\n10\n");
  Sync();
  EXPECT_EQ(InGuest("cat feature; grep -x guest a; git log -1 --format=%s"), "f\nguest\none\n");
}

TEST_F(ApplyTest, ABranchCountsAsAppliedOnceItIsMerged) {
  MakeRepository();
  CopyIn();
  const Lineage work = Snapshot("seq 9 >new");
  Apply(work, {.branch = "agent"});
  EXPECT_THAT(Changes(work), HasSubstr("+9\n"));
  OnHost("git merge -q agent; sed -i s/1/mine/ new");
  EXPECT_EQ(Apply(Snapshot("echo 10 >>new")), "M\tnew\n");

  Apply(Snapshot("seq 9 >other"), {.branch = "second"});
  OnHost("commit mine; echo 20 >>b; commit more");
  Sync();
  OnHost("git merge -q --no-edit -X ours second; sed -i s/1/mine/ other");
  EXPECT_THAT(Apply(Snapshot("echo 10 >>other")), Not(HasSubstr("CONFLICT")));
  EXPECT_EQ(OnHost("sed -sn '1p;$p' new other"), "mine\n10\nmine\n10\n");
}

TEST_F(ApplyTest, AnApplyCountsAgainBackOnItsBranch) {
  MakeRepository();
  CopyIn();
  Apply(Snapshot("echo 1 >new"));
  OnHost("commit applied; git checkout -qb other HEAD^; echo z >z");
  EXPECT_EQ(Sync(), "A\tz\n");
  OnHost("git checkout -q main");
  EXPECT_EQ(Apply(Snapshot("echo 2 >>new")), "M\tnew\n");
}

TEST_F(ApplyTest, NothingIsCommittedPastAFilter) {
  MakeRepository(
      "for k in clean smudge; do git config filter.c.$k 'tr a-z n-za-m'; done\n"
      "echo 'sec filter=c' >.gitattributes; echo password >sec; commit secret");
  CopyIn();
  const Lineage edited = Snapshot("echo more >>sec; echo 10 >>a");
  EXPECT_THAT(Apply(edited, {.branch = "one"}), StartsWith("M\ta\nleft out 'sec'"));
  const Lineage committed = Snapshot("commit plain");
  EXPECT_THAT(Apply(committed, {.branch = "two"}), HasSubstr("commits are left out"));
  OnHost("git merge -q two");
  EXPECT_THAT(Apply(committed), HasSubstr("without your filter 'c'"));
  EXPECT_EQ(OnHost("cat sec; git cat-file --batch-all-objects --batch | grep -c password || :"),
            "password\nmore\n0\n");
}

}  // namespace
}  // namespace snapvm::cli::worktree

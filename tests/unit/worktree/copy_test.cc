// Copying in, and sync.
#include "clients/cli/worktree/git_directory.h"
#include "tests/unit/worktree/fixture.h"

namespace snapvm::cli::worktree {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using CopyInTest = WorkTreeTest;
using SyncTest = WorkTreeTest;

TEST_F(CopyInTest, TheGuestSeesTheSameRepositoryWithoutItsSecrets) {
  MakeRepository(
      "echo '*.log' >>.gitignore; echo kept >kept.log; git add -f kept.log; commit second\n"
      "git tag -a v1 -m v1; git branch side; git stash -q --all; git stash apply -q\n"
      "git remote add origin https://ann:SECRET@example.org/r.git; echo SECRET >.git/FETCH_HEAD\n"
      "git config http.extraHeader SECRET; git config credential.helper SECRET\n"
      "git config branch.main.remote https://SECRET@example.org/r; git config url.SECRET.insteadOf "
      "x\n"
      "echo global >>~/ignore; git config --global core.excludesFile '~/ignore'; echo SECRET "
      ">global\n"
      "mkdir venv; echo '*' >venv/.gitignore; echo SECRET >venv/x; echo SECRET >x.log\n"
      "echo 10 >>a; git add a; echo 20 >>b; rm c; echo new >new; git update-index --split-index");
  CopyIn();
  const std::string look =
      "git status -sb; git log --format=%H; git tag; git branch; git diff --cached";
  EXPECT_EQ(InGuest(look), OnHost(look));
  EXPECT_EQ(InGuest("git fsck; git config --local user.name; git remote get-url origin; ls"),
            "Ann\nhttps://example.org/r.git\na\nb\nkept.log\nnew\n");
  EXPECT_EQ(
      InGuest(
          "grep -rl SECRET . || :; git cat-file --batch-all-objects --batch | grep -c SECRET || :"),
      "0\n");
  EXPECT_EQ(Apply(Snapshot("mkdir venv; touch venv/y global y.log; echo more >>kept.log")),
            "M\tkept.log\n");
}

TEST_F(CopyInTest, ALinkedWorkTreeOfAShallowCloneWithADetachedHead) {
  MakeRepository("echo 10 >>a; commit second");
  Shell(top_,
        "mv host full; git clone -q --depth 1 file://$TOP/full shallow\n"
        "git -C shallow worktree add -q --detach ../host");
  CopyIn();
  EXPECT_EQ(InGuest("git status -sb; git log --format=%s"), "## HEAD (no branch)\nsecond\n");
  Apply(Snapshot("echo 20 >>b; commit third"));
  EXPECT_EQ(OnHost("git status -s; git log --format=%s"), "third\nsecond\n");
}

TEST_F(CopyInTest, BorrowedObjectsAndSubmodulesFilesComeAlong) {
  MakeRepository();
  Shell(top_,
        "mv host full; git clone -q --shared full host; cd host\n"
        "git -c protocol.file.allow=always submodule -q add ../full sub; commit sub\n"
        "echo SECRET >sub/.env");
  CopyIn();
  Shell(top_, "mv full away");
  EXPECT_EQ(InGuest("git fsck; git status -s; ls -A sub"), ".gitignore\na\nb\nc\n");
  Shell(top_, "mv away full");
  EXPECT_EQ(Apply(Snapshot("echo 10 >>sub/a; echo x >sub/.env")), "M\tsub/a\n");
}

TEST_F(CopyInTest, RulesWithAByteOrderMarkAndCrlfCount) {
  MakeRepository(
      "printf '\\357\\273\\277.env\\r\\n:x\\r\\n' >.gitignore; echo y >.git/info/exclude");
  CopyIn();
  EXPECT_EQ(InGuest("ls -A"), ".git\n.gitignore\na\nb\nc\n");
  EXPECT_EQ(Apply(Snapshot("touch .env ./:x y z")), "A\tz\n");
}

TEST_F(CopyInTest, APartialCloneWithASparseCheckoutFetchesNothing) {
  MakeRepository("mkdir d; echo x >d/x; commit second; git config uploadpack.allowFilter true");
  Shell(top_,
        "mv host full; git clone -q --filter=blob:none --sparse file://$TOP/full host\n"
        "git -C host sparse-checkout init --cone --sparse-index; rm -rf full");
  CopyIn();
  EXPECT_EQ(InGuest("git status -s; ls"), "a\nb\nc\n");
  Apply(Snapshot("echo 10 >>a; git commit -qam third"));
  EXPECT_EQ(OnHost("git status -s; git log -1 --format=%s"), "third\n");
}

TEST_F(CopyInTest, AScanFindsTheTopAndNamesWhatIsTooLarge) {
  MakeRepository("mkdir -p many big/sub; touch many/1 many/2 many/3; truncate -s 9M big/sub/x");
  const LocalTree tree = Must(ScanLocalTree(top_ + "/host/big/sub"));
  EXPECT_EQ(tree.root, top_ + "/host");
  EXPECT_EQ(tree.subdirectory, "big/sub");
  EXPECT_EQ(tree.file_count, 8);
  const auto refusal = [&](const std::string& directory, const TreeLimits& limits) {
    return std::string(ScanLocalTree(top_ + directory, limits).status().message());
  };
  EXPECT_THAT(refusal("/host", {.max_files = 7}), HasSubstr("the largest are 'many/' (3), "));
  EXPECT_THAT(refusal("/host", {.max_bytes = 9 * kMiB}), HasSubstr("are 'big/' (9 MiB), '.git/'"));
  OnHost("mkdir ~/.ssh");
  EXPECT_THAT(refusal("/home", {}), HasSubstr("your home directory's keys"));
}

TEST_F(CopyInTest, ARepositoryOfDotfilesIsNoProject) {
  OnHost("cd; git init -q; commit dot; mkdir project; echo a >project/a");
  const LocalTree tree = Must(ScanLocalTree(top_ + "/home/project"));
  EXPECT_EQ(tree.root, top_ + "/home/project");
  EXPECT_FALSE(tree.is_repository);
  EXPECT_EQ(tree.file_count, 1);
  EXPECT_TRUE(absl::IsFailedPrecondition(ScanLocalTree(top_ + "/home").status()));
  setenv("HOME", (top_ + "/home/project").c_str(), 1);
  OnHost("mkdir ~/inner");
  EXPECT_EQ(Must(ScanLocalTree(top_ + "/home/project/inner")).root, top_ + "/home/project/inner");
}

TEST_F(CopyInTest, OuterRulesCountInANestedRepository) {
  OnHost(
      "printf '.env\\n*.log\\nvendor/\\n' >.gitignore; git init -q api; cd api\n"
      "touch kept.log; commit one; touch new .env; git init -q vendor; cd vendor; touch v; commit "
      "v");
  CopyIn();
  EXPECT_EQ(InGuest("ls -A api"), "kept.log\nnew\n");
}

TEST(PublicUrlTest, DropsCredentialsAndKeepsTheAddress) {
  EXPECT_EQ(PublicUrl("https://token@example.org/r?key=1"), "https://example.org/r");
  EXPECT_EQ(PublicUrl("https://a:p/@ss@example.org/r"), "https://example.org/r");
  EXPECT_EQ(PublicUrl("ssh://a:pass@example.org/r"), "ssh://example.org/r");
  EXPECT_EQ(PublicUrl("git@example.org:a/r.git"), "git@example.org:a/r.git");
  EXPECT_EQ(PublicUrl("https://[::1]/r"), "https://[::1]/r");
  EXPECT_EQ(PublicUrl("ext::ssh -i key example.org"), "");
}

TEST_F(SyncTest, MergesTheHostsEditsIntoTheGuestsAndMovesTheBase) {
  MakeRepository("mkdir d; echo x >d/x; commit more");
  CopyIn();
  InGuest("sed -i s/9/nine/ a; echo guest >theirs");
  OnHost("sed -i s/1/one/ a; rm -r b d; echo f >d; chmod +x c; ln -s a l; echo x >\"it's \\$(x)\"");
  EXPECT_EQ(Sync(), "M\ta\nD\tb\nM\tc\nA\td\nD\td/x\nA\tit's $(x)\nA\tl\n");
  EXPECT_EQ(InGuest("grep '[a-z]' a; test -x c; readlink l; ls -A"),
            "one\nnine\na\n.git\n.gitignore\na\nc\nd\nit's $(x)\nl\ntheirs\n");
  OnHost("sed -i s/one/uno/ a");
  EXPECT_EQ(Apply(Snapshot()), "M\ta\nA\ttheirs\n");
  EXPECT_EQ(Sync(), "M\ta\n");
  EXPECT_EQ(OnHost("diff -r -x .git -x .env . ../guest; grep '[a-z]' a"), "uno\nnine\n");
}

TEST_F(SyncTest, JoinsCommitsSoThatApplyFastForwards) {
  MakeRepository();
  CopyIn();
  InGuest("echo 10 >>a; commit guest; echo 30 >>c");
  OnHost("echo 20 >>b; commit host");
  EXPECT_THAT(Sync(), StartsWith("HEAD is now"));
  EXPECT_EQ(InGuest("git status -s; git log --no-merges --format=%s | sort; git fsck"),
            " M c\nfirst\nguest\nhost\n");
  Apply(Snapshot());
  EXPECT_EQ(OnHost("git rev-parse HEAD; git status -s"),
            InGuest("git rev-parse HEAD; git status -s"));
}

TEST_F(SyncTest, AConflictIsMarkedInTheGuest) {
  MakeRepository();
  CopyIn();
  InGuest("sed -i s/1/guest/ a; commit guest");
  OnHost("sed -i s/1/host/ a; commit host");
  EXPECT_THAT(Sync(), StartsWith("M\ta\nCONFLICT (content): Merge conflict in a\nyour commits"));
  EXPECT_EQ(InGuest("head -2 a; git log -1 --format=%s host/HEAD"), "<<<<<<< guest\nguest\nhost\n");
}

TEST_F(SyncTest, AnEditSinceTheSnapshotIsNotOverwritten) {
  MakeRepository();
  CopyIn();
  OnHost("echo 10 >>a; sed -i s/21/host/ c");
  EXPECT_EQ(Sync("echo late >>c"), "error: ./c\n75\n");
  EXPECT_EQ(InGuest("tail -qn1 a c"), "9\nlate\n");
  EXPECT_EQ(Sync(), "M\ta\nM\tc\n");
  EXPECT_EQ(InGuest("grep '[a-z]' c"), "host\nlate\n");
}

TEST_F(SyncTest, ARewindToBeforeItDoesNotUndoTheHostsEdits) {
  MakeRepository();
  CopyIn();
  const Lineage before = Snapshot("echo 20 >>b");
  OnHost("echo 10 >>a");
  Sync();
  Rewind(before);
  EXPECT_EQ(Apply(Snapshot()), "M\tb\n");
  EXPECT_EQ(Sync(), "M\ta\n");
}

TEST_F(SyncTest, NorDoesARestoreOfOnePath) {
  MakeRepository();
  CopyIn();
  const Lineage before = Snapshot("sed -i s/1/guest/ a");
  OnHost("echo 10 >>a; echo 20 >>b");
  Sync();
  lineage_.restores = {{"a", time_ns_ += 10, {before.spans, before.syncs}}};
  EXPECT_EQ(Apply(Snapshot(Cat("cp ", before.spans[0].snapshot, "/a a"))), "M\ta\n");
  EXPECT_EQ(OnHost("sed -n '1p;$p' a"), "guest\n10\n");
  EXPECT_EQ(Sync(), "M\ta\n");
}

TEST_F(SyncTest, AnOlderBranchInTheGuestStays) {
  MakeRepository("git branch release; echo 10 >>a; commit second");
  CopyIn();
  InGuest("git checkout -q release");
  OnHost("echo 20 >>b; commit third");
  EXPECT_THAT(Sync(), StartsWith("M\tb\nthe guest is at an older commit"));
  EXPECT_EQ(InGuest("git show -s --format=%s release host/HEAD"), "first\nthird\n");
}

TEST_F(SyncTest, AnEmptyDirectoryMakesWayAndOneWithIgnoredFilesDoesNot) {
  MakeRepository();
  CopyIn();
  InGuest("mkdir -p out/deep; touch out/.env");
  OnHost("echo x >out");
  EXPECT_THAT(Sync(), HasSubstr("other files in ./out"));
  InGuest("rm out/.env");
  EXPECT_EQ(Sync(), "A\tout\n");
  EXPECT_EQ(InGuest("cat out"), "x\n");
}

}  // namespace
}  // namespace snapvm::cli::worktree

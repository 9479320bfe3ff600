// The probe runs in real jails, against files, processes and sockets that each test makes.

#include "vmm/jail/jail.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <netinet/in.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "tests/support/testing.h"
#include "vmm/jail/steps.h"

namespace snapvm::vmm::jail {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

constexpr Limits kLimits{.memory_bytes = 32 * kMiB, .cpus = 1, .threads = 8};

std::string Helpers() { return ProgramDirectory().value() + "/../libexec/snapvm"; }

// All that this user can have on this host, but for `waived`.
Options Fullest(const Words& waived = {}) {
  Options options{.waived = {waived.begin(), waived.end()}};
  const auto obstacles = FindFailingSteps(options, Helpers()).value();
  for (const auto& obstacle : obstacles) options.waived.insert(obstacle.first);
  return options;
}

Options NoJail() { return Fullest(StepsInForce({})); }

// The probe, started and waiting for its filter.
class Probe {
 public:
  Probe(const Options& options, const std::string& base, const Words& attempt, int extra_fd = -1)
      : jail_factory_(JailFactory::Open(options, Helpers()).value()) {
    SocketPair sockets = MakeSocketPair(SOCK_SEQPACKET).value();
    const Fd file = OpenFile(base, O_RDONLY).value();
    Program program{.argv = attempt,
                    .fds = {-1, -1, -1, sockets.theirs.get(), file.get(), extra_fd},
                    .limits = kLimits};
    program.argv.insert(program.argv.begin(), ProgramDirectory().value() + "/jail_probe");
    jail_ = jail_factory_->Start(program).value();
    socket_ = std::move(sockets.ours);
    sockets.theirs.Reset();
    SNAPVM_CHECK(Hear().ok());
  }

  Jail& jail() { return *jail_; }

  Status Seal() {
    RETURN_IF_ERROR(jail_->EmptyRoot());
    const std::string& filter = jail_factory_->final_filter();
    RETURN_IF_ERROR(WriteAll(socket_.get(), filter.empty() ? "-" : filter));
    RETURN_IF_ERROR(Hear().status());
    return jail_->Check();
  }

  // The attempt's errno, or -1 if the probe died.
  int Run() {
    EXPECT_OK(Seal());
    EXPECT_OK(WriteAll(socket_.get(), "!"));
    return Hear().value_or(-1);
  }

 private:
  StatusOr<int> Hear() {
    char byte[1];
    RETURN_IF_ERROR(ReadExactly(socket_.get(), byte, After(60s)));
    return byte[0];
  }

  std::unique_ptr<JailFactory> jail_factory_;
  std::unique_ptr<Jail> jail_;
  Fd socket_;
};

class JailTest : public ::testing::Test {
 protected:
  // Open to every user, so that it is not the file's mode that keeps the probe out.
  std::string MakeFile(const std::string& name) {
    const std::string path = directory_.path() + "/" + name;
    std::ofstream(path) << "base";
    for (const std::string& each : {directory_.path(), path}) chmod(each.c_str(), 0777);
    return path;
  }

  int Try(const Options& options, const Words& attempt) {
    return Probe(options, base_, attempt).Run();
  }

  // The filter stops it; so do the other steps without the filter; and without a jail it works.
  void ExpectStoppedTwice(const Words& attempt) {
    EXPECT_EQ(Try(Fullest(), attempt), ENOSYS);
    const int error = Try(Fullest({kSeccomp}), attempt);
    EXPECT_TRUE(error > 0 && error != ENOSYS) << error;
    EXPECT_EQ(Try(NoJail(), attempt), 0);
  }

  template <typename Address>
  static Fd Listen(int family, const Address& address, size_t size = sizeof(Address)) {
    Fd fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    EXPECT_EQ(bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), size), 0);
    EXPECT_EQ(listen(fd.get(), 8), 0);
    return fd;
  }

  TempDirectory directory_;
  const std::string base_ = MakeFile("base");
};

TEST_F(JailTest, CannotReadTheStoreOrAnotherSessionsFiles) {
  ExpectStoppedTwice({"read", MakeFile("store")});
  const Fd scratch = MakeScratchFile(directory_.path()).value();
  ExpectStoppedTwice({"read", Cat("/proc/", getpid(), "/fd/", scratch.get())});
}

TEST_F(JailTest, LosesEvenTheFilesThatItStartedFrom) {
  ExpectStoppedTwice({"read", ProgramDirectory().value() + "/jail_probe"});
}

TEST_F(JailTest, CannotMakeAFile) {
  ExpectStoppedTwice({"create", directory_.path() + "/new"});
  EXPECT_EQ(Try(Fullest({kSeccomp}), {"create", "/new"}), EROFS);
}

TEST_F(JailTest, CannotChangeSharedBaseMemory) {
  EXPECT_EQ(Try(Fullest(), {"change-base", base_}), ENOSYS);
  EXPECT_EQ(Try(Fullest({kSeccomp}), {"change-base", base_}), ENOENT);
  EXPECT_EQ(ReadFile(base_, kKiB).value(), "base");
  EXPECT_EQ(Try(NoJail(), {"change-base", base_}), 0);
  EXPECT_EQ(ReadFile(base_, kKiB).value(), "!ase");
}

TEST_F(JailTest, CannotSignalItsNeighbour) {
  Probe neighbour(NoJail(), base_, {"fork"});
  ExpectStoppedTwice({"signal", Cat(neighbour.jail().process().pid())});
  EXPECT_EQ(neighbour.jail().process().Wait(After(60s)).value(), 128 + SIGUSR1);
}

TEST_F(JailTest, CannotAttachSharedMemory) {
  const int id = shmget(IPC_PRIVATE, kKiB, 0666);
  const absl::Cleanup remove = [id] { shmctl(id, IPC_RMID, nullptr); };
  ExpectStoppedTwice({"attach", Cat(id)});
}

TEST_F(JailTest, CannotConnectToAPort) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  const Fd listener = Listen(AF_INET, address);
  socklen_t size = sizeof address;
  ASSERT_EQ(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
  ExpectStoppedTwice({"connect-tcp", Cat(ntohs(address.sin_port))});
}

TEST_F(JailTest, CannotConnectToAUnixSocketByPathOrByName) {
  for (const std::string& name : {directory_.path() + "/socket", "@" + directory_.path()}) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const size_t size = name.copy(address.sun_path, sizeof address.sun_path - 1);
    if (name[0] == '@') address.sun_path[0] = '\0';
    const Fd listener = Listen(AF_UNIX, address, offsetof(sockaddr_un, sun_path) + size);
    chmod(name.c_str(), 0777);
    ExpectStoppedTwice({"connect-unix", name});
  }
}

TEST_F(JailTest, CanStartThreadsButNeitherForkNorOutliveTheDaemon) {
  EXPECT_EQ(Try(Fullest(), {"threads", "2"}), 0);
  for (const char* attempt : {"fork", "outlive"}) {
    EXPECT_EQ(Try(Fullest(), {attempt}), ENOSYS) << attempt;
    EXPECT_EQ(Try(NoJail(), {attempt}), 0) << attempt;
  }
}

// The requests go to /dev/null, which answers ENOTTY to those that the filter lets through.
TEST_F(JailTest, CanRunItsVmButNotMakeAnother) {
  for (const size_t request : std::initializer_list<size_t>{
           KVM_GET_API_VERSION, KVM_CHECK_EXTENSION, KVM_RUN, KVM_SET_CLOCK, KVM_SET_REGS}) {
    EXPECT_EQ(Try(Fullest(), {"ioctl", Cat(request)}), ENOTTY) << request;
  }
  EXPECT_EQ(Try(Fullest(), {"ioctl", Cat(KVM_CREATE_VM)}), ENOSYS);
  EXPECT_EQ(Try(NoJail(), {"ioctl", Cat(KVM_CREATE_VM)}), ENOTTY);
}

// A user who may not make cgroups has these steps waived, and then there is no limit.
TEST_F(JailTest, IsHeldToItsLimitsUnlessTheyAreWaived) {
  const Options options = Fullest();
  const Words threads = {"threads", Cat(kLimits.threads)};
  const Words fill = {"fill", Cat(4 * kLimits.memory_bytes)};
  EXPECT_EQ(Try(options, threads), options.waived.contains(kProcessLimit) ? 0 : EAGAIN);
  EXPECT_EQ(Try(options, fill), options.waived.contains(kMemoryLimit) ? 0 : -1);
  EXPECT_EQ(Try(Fullest({kProcessLimit}), threads), 0);
  EXPECT_EQ(Try(Fullest({kMemoryLimit}), fill), 0);
}

TEST_F(JailTest, TheCheckFindsARootThatIsNotEmpty) {
  EXPECT_TRUE(FailsWith(Probe(Fullest(), base_, {"fork"}).jail().Check(), "--waive empty-root"));
}

TEST_F(JailTest, TheCheckFindsAMissingFilter) {
  Probe probe(Fullest(), base_, {"fork"});
  ASSERT_OK(probe.jail().EmptyRoot());
  EXPECT_TRUE(FailsWith(probe.jail().Check(), "'seccomp' failed"));
}

TEST_F(JailTest, TheCheckFindsADirectoryThatIsHeldOpen) {
  const Fd directory = OpenFile(directory_.path(), O_RDONLY).value();
  EXPECT_TRUE(FailsWith(Probe(Fullest(), base_, {"fork"}, directory.get()).Seal(),
                        "'descriptors' failed: the process holds '" + directory_.path()));
}

TEST_F(JailTest, EachStepsCheckFailsForAProcessThatDidNotTakeIt) {
  Probe free(NoJail(), base_, {"fork"}, OpenFile(base_, O_RDONLY).value().get());
  const Plan plan{.user = UserRange().first};
  JailedProcess jailed{plan, Cat("/proc/", free.jail().process().pid()), "", "snapvm-vm-0", 1000};
  jailed.status = ReadFile(jailed.directory + "/status", kMiB).value();
  for (const Step& step : Steps()) EXPECT_FALSE(step.check(jailed).ok()) << step.name;
}

TEST(StepsTest, AStepThatFailsStopsTheStartAndNamesItsWaiver) {
  Options options = Fullest({kMountNamespace});
  ASSERT_EQ(options.waived.erase(kEmptyRoot), 1);
  ASSERT_OK_AND_ASSIGN(const auto jail_factory, JailFactory::Open(options, Helpers()));
  EXPECT_TRUE(FailsWith(jail_factory->Start({.argv = {"/usr/bin/true"}, .limits = kLimits}),
                        "the jail's step 'empty-root' failed: it needs the step 'mount-namespace'; "
                        "mend that, or give snapvmd --waive empty-root"));
}

TEST(StepsTest, WaiversAreNamedOneByOne) {
  Options options;
  ASSERT_OK(Waive("Seccomp, user", options));
  EXPECT_EQ(StepsWaived(options), Words({"user", "seccomp"}));
  for (const char* wrong : {"", "all", "user,"}) {
    EXPECT_TRUE(FailsWith(Waive(wrong, options), "is not one of memory-limit, ")) << wrong;
  }
}

TEST(UsersTest, ARangeLeavesOutRootAndTheSystemsUsers) {
  EXPECT_EQ(ParseUserRange("70000-70009").value().last, 70009);
  for (const char* wrong : {"0-70000", "70000", "70009-70000", "70000-4294967295", "a-b"}) {
    EXPECT_TRUE(FailsWith(ParseUserRange(wrong), "is not FIRST-LAST")) << wrong;
  }
}

TEST(UsersTest, AnIdHasOneHolderAtATime) {
  const uint32_t id = 2'000'000'000 + getpid();
  StatusOr<UserIdLock> first = LockUserId({id, id});
  ASSERT_EQ(first.ok(), geteuid() == 0);
  if (!first.ok()) return;
  EXPECT_TRUE(FailsWith(LockUserId({id, id}), "is in use"));
  first->lock.Reset();
  EXPECT_OK(LockUserId({id, id}));
}

TEST(CgroupsTest, TheParentIsTheDaemonsOwnCgroupInEitherVersion) {
  constexpr char kMounts[] =
      "37 36 0:33 / /cg/cpuset rw shared:1 - cgroup cgroup rw,cpuset\n"
      "38 36 0:34 /box /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
      "46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw\n";
  constexpr char kOwn[] = "3:cpuset:/\n2:cpu,cpuacct:/box/a\n0::/b.service/snapvm-daemon\n";
  const CgroupParent cpu = FindCgroupParent("cpu", kOwn, kMounts).value();
  EXPECT_EQ(cpu.directory, "/cg/cpu/a");
  EXPECT_FALSE(cpu.version_2);
  const CgroupParent pids = FindCgroupParent("pids", kOwn, kMounts).value();
  EXPECT_EQ(pids.directory, "/cg/unified/b.service");
  EXPECT_TRUE(pids.version_2);
  EXPECT_TRUE(FailsWith(FindCgroupParent("cpu", "2:cpu:/boxes\n", kMounts), "no cgroups"));
}

}  // namespace
}  // namespace snapvm::vmm::jail

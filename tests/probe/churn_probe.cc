// Runs inside a guest: allocates, checks and frees memory in many ways, for ever.
//
//   churn_probe CPU SEED
//
// It counts its laps in /dev/shm/laps.CPU. If it ever reads what it did not write, it prints so and
// ends. The contents come from a few patterns, so that a page is often written with the very bytes
// that it had when it was freed.

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <span>
#include <string>

namespace {

constexpr size_t kPageWords = 512;
constexpr size_t kHugePages = 512;
constexpr uint64_t kPatterns = 3;

void Require(bool holds, const char* what) {
  if (holds) return;
  std::printf("churn_probe: not so: %s\n", what);
  std::exit(1);
}

// Memory with a pattern, which it checks before it is freed.
class Region {
 public:
  Region(size_t pages, uint64_t pattern) : pattern_(pattern) {
    void* const start = mmap(nullptr, pages * kPageWords * 8, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Require(start != MAP_FAILED, "memory can be allocated");
    words_ = {static_cast<uint64_t*>(start), pages * kPageWords};
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() {
    Check("memory keeps its content");
    munmap(words_.data(), words_.size_bytes());
  }

  void Fill() {
    for (size_t i = 0; i < words_.size(); i += kStride) words_[i] = WordAt(i);
  }
  void Check(const char* what) const {
    for (size_t i = 0; i < words_.size(); i += kStride) Require(words_[i] == WordAt(i), what);
  }

  char* data() const { return reinterpret_cast<char*>(words_.data()); }
  ssize_t bytes() const { return static_cast<ssize_t>(words_.size_bytes()); }
  size_t pages() const { return words_.size() / kPageWords; }
  uint64_t pattern() const { return pattern_; }

 private:
  static constexpr size_t kStride = 64;

  uint64_t WordAt(size_t index) const { return (index % kPageWords + 1) * (pattern_ + 1); }

  const uint64_t pattern_;
  std::span<uint64_t> words_;
};

// Reads from `file` what `original` wrote to it.
void CheckCopy(int file, const Region& original, const char* what) {
  const Region copy(original.pages(), original.pattern());
  for (ssize_t done = 0, got = 0; done < copy.bytes(); done += got) {
    got = read(file, copy.data() + done, copy.bytes() - done);
    Require(got > 0, "a copy can be read");
  }
  copy.Check(what);
}

// A region, with copies in the page cache and in the kernel's socket buffers. Those are blocks of
// several pages.
class Holding {
 public:
  Holding(size_t pages, uint64_t pattern, const char* directory)
      : region_(pages, pattern), message_(1 + pages % 12, pattern) {
    region_.Fill();
    message_.Fill();
    file_ = open(directory, O_TMPFILE | O_RDWR, 0600);
    Require(pwrite(file_, region_.data(), region_.bytes(), 0) == region_.bytes(),
            "a file can be written");
    Require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets_.data()) == 0 &&
                write(sockets_[0], message_.data(), message_.bytes()) == message_.bytes(),
            "a socket can be written");
  }
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() {
    CheckCopy(file_, region_, "a file keeps its content");
    CheckCopy(sockets_[1], message_, "a socket keeps its content");
    for (const int fd : {file_, sockets_[0], sockets_[1]}) close(fd);
  }

  // The child's writes copy pages, which its exit frees.
  void CheckInChild() {
    const pid_t child = fork();
    if (child == 0) {
      region_.Check("a child has its parent's memory");
      region_.Fill();
      _exit(0);
    }
    int status = 0;
    Require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child succeeds");
  }

 private:
  Region region_;
  Region message_;
  int file_ = -1;
  std::array<int, 2> sockets_{};
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  cpu_set_t only{};
  CPU_SET(std::strtoul(argv[1], nullptr, 10), &only);
  Require(sched_setaffinity(0, sizeof only, &only) == 0, "there is such a CPU");
  const int laps = open((std::string("/dev/shm/laps.") + argv[1]).c_str(), O_RDWR | O_CREAT, 0600);
  std::mt19937_64 random(std::strtoull(argv[2], nullptr, 10));
  std::array<std::unique_ptr<Holding>, 8> holdings;
  for (uint64_t lap = 1;; ++lap) {
    std::unique_ptr<Holding>& holding = holdings[random() % holdings.size()];
    holding.reset();
    // Twice a huge page's size has room for an aligned one.
    const size_t pages = random() % 16 == 0 ? 2 * kHugePages : 1 + random() % (4 << random() % 7);
    const uint64_t pattern = random() % kPatterns;
    holding = std::make_unique<Holding>(pages, pattern, random() % 2 == 0 ? "/" : "/dev/shm");
    if (random() % 4 == 0) holding->CheckInChild();
    const std::string text = std::to_string(lap) + "\n";
    Require(pwrite(laps, text.data(), text.size(), 0) > 0, "laps can be counted");
  }
}

#include "vmm/guest/system.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>
#include <thread>
#include <utility>

#include "base/text.h"

namespace snapvm::guest {

void Warn(const Status& problem) {
  WriteAll(STDERR_FILENO, Cat("snapvm-agent: ", Printable(ToStd(problem.message())), "\n"))
      .IgnoreError();
}

void Die(const Status& problem) {
  Warn(problem);
  // If init exited, the kernel's report of its panic would bury the line.
  if (getpid() == 1) {
    tcdrain(STDERR_FILENO);
    reboot(RB_AUTOBOOT);
  }
  _exit(1);
}

Status StartThread(std::function<void()> work) {
  try {
    std::thread(std::move(work)).detach();
    return OkStatus();
  } catch (const std::system_error& error) {
    return ErrnoError(error.code().value(), "start a thread in the guest's agent");
  }
}

std::string ReadRegularFile(const std::string& path, size_t max_bytes) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_size == 0) return {};
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (static_cast<size_t>(info.st_size) > max_bytes || !file.valid()) return {};
  std::string contents(info.st_size, '\0');
  contents.resize(std::max<ssize_t>(0, read(file.get(), contents.data(), contents.size())));
  return contents;
}

std::string StampOf(const std::string& path) {
  struct stat info {};
  stat(path.c_str(), &info);
  return Cat(path, ":", info.st_ino, ":", info.st_size, ":", info.st_ctim.tv_sec, ".",
             info.st_ctim.tv_nsec, "\n");
}

Status ReplaceFile(const std::string& path, std::string_view content) {
  const std::string draft = path + ".new";
  const std::string action = "renew " + path;
  unlink(draft.c_str());
  ASSIGN_OR_RETURN(const Fd file, OpenFile(draft, O_WRONLY | O_CREAT | O_EXCL, 0644));
  RETURN_IF_ERROR(Annotate(WriteAllAt(file.get(), content, 0), action));
  return std::rename(draft.c_str(), path.c_str()) == 0 ? OkStatus() : ErrnoError(action);
}

std::string ReadSetting(int directory, const char* name) {
  const Fd file(openat(directory, name, O_RDONLY | O_CLOEXEC));
  return file.valid() ? ReadToEnd(file.get(), 1 << 20).value_or("") : "";
}

Status WriteSetting(int directory, const char* name, std::string_view value) {
  const Fd file(openat(directory, name, O_WRONLY | O_CLOEXEC));
  if (file.valid() && write(file.get(), value.data(), value.size()) >= 0) return OkStatus();
  const int error = errno;
  return ErrnoError(error, Cat("set ", name, " to ", Quoted(value)));
}

uint64_t NumberAfter(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (!line.starts_with(key)) continue;
    const size_t start = line.find_first_not_of(": \t", key.size());
    uint64_t number = 0;
    if (start == std::string_view::npos) continue;
    if (std::from_chars(&line[start], line.data() + line.size(), number).ec == std::errc()) {
      return number;
    }
  }
  return 0;
}

Event::Event() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Event::Set() const { eventfd_write(fd_.get(), 1); }

void Event::Clear() const {
  eventfd_t count = 0;
  eventfd_read(fd_.get(), &count);
}

}  // namespace snapvm::guest

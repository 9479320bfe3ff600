#include "vmm/guest/identity.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <string>

#include "base/text.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {

Identity::Identity()
    : random_(open("/dev/urandom", O_RDWR | O_CLOEXEC)),
      host_name_(kHostNameFile),
      session_(Cat(kRunDirectory, "/session")) {}

Status Identity::SetClock(const timespec& now) {
  return clock_settime(CLOCK_REALTIME, &now) == 0 ? OkStatus() : ErrnoError("set the clock");
}

void Identity::AdvanceClock(const timespec& now) {
  // Setting the clock wakes every process that waits on it, so a few pauses are let add up.
  constexpr std::chrono::milliseconds kMinLag(50);
  constexpr std::chrono::minutes kMaxLag(1);
  const auto lag = std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec) -
                   std::chrono::system_clock::now().time_since_epoch();
  if (lag < kMinLag || lag >= kMaxLag) return;
  if (const Status set = SetClock(now); !set.ok()) Warn(set);
}

Status Identity::Reseed(std::string_view entropy) const {
  // The layout of rand_pool_info, with room for its data.
  struct {
    int bits;
    int bytes;
    char data[256];
  } pool{};
  pool.bytes = static_cast<int>(entropy.copy(pool.data, sizeof pool.data));
  pool.bits = pool.bytes * CHAR_BIT;
  if (ioctl(random_.get(), RNDADDENTROPY, &pool) != 0 || ioctl(random_.get(), RNDRESEEDCRNG) != 0) {
    return ErrnoError("reseed the kernel's random number generator");
  }
  return OkStatus();
}

Status Identity::SetHostName(std::string_view name) {
  name = name.substr(0, HOST_NAME_MAX);
  if (sethostname(name.data(), name.size()) != 0) return ErrnoError("set the host name");
  return host_name_.Replace(Cat(name, "\n"));
}

Status Identity::SetSession(std::string_view id) { return session_.Replace(Cat(id, "\n")); }

}  // namespace snapvm::guest

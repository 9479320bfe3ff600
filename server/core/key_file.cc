#include "server/core/key_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "audit/keys.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::server {
namespace {

Status WriteKeyFile(const std::string& home, const KeyFile& key, std::string_view text) {
  const std::string path = Cat(home, "/", key.name);
  const std::string draft = path + ".new";
  const std::string action = Cat("write ", key.what);
  ASSIGN_OR_RETURN(const Fd file, OpenFile(draft, O_WRONLY | O_CREAT | O_TRUNC));
  RETURN_IF_ERROR(Annotate(WriteAll(file.get(), text), action));
  if (fsync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0) return ErrnoError(action);
  return SyncDirectory(home, "sync the home");
}

}  // namespace

StatusOr<std::string> LoadKeyFile(const std::string& home, const KeyFile& file,
                                  const std::function<StatusOr<std::string>()>& make) {
  const std::string path = Cat(home, "/", file.name);
  StatusOr<std::string> text = ReadFile(path, 64 * kKiB);
  if (absl::IsNotFound(text.status())) {
    ASSIGN_OR_RETURN(std::string made, make());
    RETURN_IF_ERROR(WriteKeyFile(home, file, made));
    return made;
  }
  if (struct stat info{}; stat(path.c_str(), &info) == 0 && (info.st_mode & 077) != 0) {
    return absl::FailedPreconditionError(
        Cat(file.what, " ", Quoted(path), " is open to other users; chmod it to 600"));
  }
  return text;
}

Status BadKeyFile(const std::string& home, const KeyFile& file, std::string_view fault) {
  return absl::FailedPreconditionError(Cat(file.what, " ", Quoted(Cat(home, "/", file.name)), " ",
                                           fault,
                                           "; restore it, or remove it to have a new one made"));
}

StatusOr<std::string> LoadRandomKey(const std::string& home, const KeyFile& file,
                                    const std::function<Status()>& on_missing) {
  const auto make = [&]() -> StatusOr<std::string> {
    RETURN_IF_ERROR(on_missing());
    return RandomKeyText(RandomBytes(audit::kKeyBytes));
  };
  ASSIGN_OR_RETURN(const std::string text, LoadKeyFile(home, file, make));
  if (std::optional<std::string> key = audit::ParseHex256(text)) return *std::move(key);
  return BadKeyFile(home, file, "is not 64 hexadecimal digits");
}

std::string RandomKeyText(std::string_view key) { return Hex(key) + "\n"; }

}  // namespace snapvm::server

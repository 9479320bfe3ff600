// The files in a home that hold keys.
#pragma once

#include <functional>
#include <string>

#include "base/status.h"

namespace snapvm::server {

struct KeyFile {
  const char* name;
  const char* what;  // Such as "the signing key".
};

// The file's text. If there is no such file, `make` gives that, and it is written durably. Fails if
// other users may read it.
StatusOr<std::string> LoadKeyFile(const std::string& home, const KeyFile& file,
                                  const std::function<StatusOr<std::string>()>& make);

// For a file whose text is wrong: `fault` is a clause such as "has no key".
Status BadKeyFile(const std::string& home, const KeyFile& file, std::string_view fault);

// The 32 bytes that a file has in hexadecimal. If it is missing, `on_missing` runs and they are
// drawn at random.
StatusOr<std::string> LoadRandomKey(const std::string& home, const KeyFile& file,
                                    const std::function<Status()>& on_missing);

// The text of such a file.
std::string RandomKeyText(std::string_view key);

}  // namespace snapvm::server

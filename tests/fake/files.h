// A fake guest's files. Paths are those that Absolute returns, and errors have the API's reasons.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snapvm/v1/file.pb.h"
#include "tests/fake/state.h"
#include "vmm/vm.h"

namespace snapvm::fake {

// Logs that the fake cannot do `what`, and returns that as an error.
Status Unsupported(std::string_view what);

std::string Absolute(std::string_view directory, std::string_view path);

// What is at or below `path`, each after its directory.
std::vector<std::string> Tree(const Files& files, const std::string& path);

v1::FileInfo Describe(const File& file, std::string name);

// `verb` is for the error.
StatusOr<File*> Find(Files& files, const std::string& path, std::string_view verb);
StatusOr<File*> FindRegular(Files& files, const std::string& path, std::string_view verb);
StatusOr<std::vector<v1::FileInfo>> List(Files& files, const std::string& path);

// These make missing parents. The first makes an empty file if there is none.
StatusOr<File*> OpenForWriting(Files& files, const std::string& path);
Status MakeDirectory(Files& files, const std::string& path, uint32_t mode = 0755);
Status Move(Files& files, const std::string& source, const std::string& destination);

Status Remove(Files& files, const std::string& path, bool recursive);

// What SaveFiles put on this disk, or else a few directories.
StatusOr<Files> LoadFiles(vmm::Disk& disk, uint64_t disk_bytes);

// The stored form of the files that outlast a cold boot, and putting it on a disk.
std::string SerializeDurable(Files files);
Status SaveFiles(vmm::Disk& disk, uint64_t disk_bytes, std::string_view serialized);

}  // namespace snapvm::fake

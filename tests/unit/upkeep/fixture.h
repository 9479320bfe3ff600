// A home with one session, for the tests of collection, retention and damage.
#pragma once

#include <fstream>
#include <set>

#include "server/records/tables.h"
#include "snapshot/volume_writer.h"
#include "tests/support/testing.h"
#include "tests/unit/upkeep/home.h"

namespace snapvm::server {

namespace fs = std::filesystem;
using v1::Damage;

// `count` pages that neither compress nor occur in another `run`.
inline Pages Distinct(uint64_t run, uint64_t count) {
  Pages pages;
  for (uint64_t page = 0; page < count; ++page)
    pages[page] = 3 * (run * Home::kDiskPages + page) + 1;
  return pages;
}

class Upkeep : public ::testing::Test {
 protected:
  void SetUp() override {
    Reopen();
    session_ = NewSession();
  }

  void Reopen() {
    home_.reset();
    home_ = Home::Open(directory_.path()).value();
  }

  std::string NewSession() {
    std::string id = snapshot::NewId();
    SNAPVM_CHECK(home_->Create(id, snapshot::NewId()).ok());
    return id;
  }

  std::string Step(const Pages& pages, const std::string& session = "") {
    std::string id = snapshot::NewId();
    SNAPVM_CHECK(home_->Step(session.empty() ? session_ : session, id, pages).ok());
    return id;
  }

  bool Has(const std::string& id) {
    return Snapshots().Find(snapshot::kSnapshots, id)->has_value();
  }
  bool HasPage(uint64_t seed) { return home_->store().Get(storage::PageId(PageFor(seed))).ok(); }
  snapshot::Catalog& Snapshots() { return home_->db().catalog(); }

  Status Compare(const std::string& id, const Pages& pages) {
    return home_->ComparePages(Snapshots().Get(snapshot::kSnapshots, id)->disk(), pages);
  }

  static v1::CollectGarbageRequest KeepingOnly(uint64_t count) {
    v1::CollectGarbageRequest request;
    request.mutable_retention()->set_max_snapshots(count);
    return request;
  }

  // A volume that no record names. The caller holds a guard, or wants it to be garbage.
  records::Volume Loose(const Pages& pages) {
    snapshot::VolumeWriter writer(home_->db().volumes(), {.size_bytes = 16 * kMiB});
    for (const auto& [page, seed] : pages) {
      SNAPVM_CHECK(writer.Write(page * kPageBytes, PageFor(seed)).ok());
    }
    return snapshot::ToRecord(writer.Finish()->volume);
  }

  // Calls `harm` with the blob file that has this page, and its place there.
  void HarmFileOf(uint64_t seed, const std::function<void(const fs::path&, size_t)>& harm) {
    home_.reset();
    int found = 0;
    for (const auto& entry : fs::directory_iterator(directory_.path() + "/store")) {
      const size_t at = ReadFile(entry.path(), kGiB)->find(PageFor(seed));
      if (entry.path().extension() != ".blob" || at == std::string::npos) continue;
      harm(entry.path(), at);
      ++found;
    }
    ASSERT_EQ(found, 1);
    Reopen();
  }

  static void FlipBit(const fs::path& path, size_t at) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(static_cast<std::streamoff>(at)).get();
    file.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(byte ^ 1));
  }

  static std::multiset<std::string> Named(const v1::StoreCheck& check, Damage::Kind kind) {
    std::multiset<std::string> ids;
    for (const Damage& damage : check.damage()) {
      if (damage.kind() != kind) continue;
      ids.insert(kind == Damage::SNAPSHOT ? damage.snapshot() : damage.session_id());
    }
    return ids;
  }

  TempDirectory directory_;
  std::unique_ptr<Home> home_;
  std::string session_;
};

using Ids = std::multiset<std::string>;

}  // namespace snapvm::server

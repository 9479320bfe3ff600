// The addresses that a guest has been given for names. They are made up, so that each connection
// shows which name it is for, and so that a look-up tells nobody outside anything.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "snapvm/store/v1/network.pb.h"

namespace snapvm::server::net {

// For one thread at a time.
class NameTable {
 public:
  // Past this it forgets the least recently used, whose address then leads nowhere.
  static constexpr size_t kMaxNames = 4096;

  // Leaves out what Save cannot have written.
  void Load(const store::v1::GuestNetwork& saved);
  void Save(store::v1::GuestNetwork& saved) const;

  // `name` is canonical.
  uint32_t AddressOf(const std::string& name);
  std::optional<std::string> NameAt(uint32_t address);

  // The guest's host name. It is not saved, since each restore gives one.
  void SetOwnName(std::string_view name) { own_name_ = name; }
  const std::string& own_name() const { return own_name_; }

 private:
  struct Entry {
    std::string name;
    uint32_t address;
  };
  using Entries = std::list<Entry>;

  void Add(const std::string& name, uint32_t address);
  const Entry& Use(Entries::iterator entry);

  Entries entries_;  // The least recently used first.
  std::map<std::string, Entries::iterator> by_name_;
  std::map<uint32_t, Entries::iterator> by_address_;
  uint32_t last_address_ = 0;
  std::string own_name_;
};

}  // namespace snapvm::server::net

#include "server/net/name_table.h"

#include "server/net/address.h"
#include "vmm/addresses.h"

namespace snapvm::server::net {
namespace {

// 198.18.0.1 to 198.19.254.254.
constexpr uint32_t kFirstAddress = vmm::kOwnNetwork + 1;
constexpr uint32_t kLastAddress = vmm::kOwnNetwork + 0x1fefe;

bool IsForNames(uint32_t address) { return kFirstAddress <= address && address <= kLastAddress; }

}  // namespace

void NameTable::Load(const store::v1::GuestNetwork& saved) {
  last_address_ = saved.last_address();
  for (const auto& entry : saved.names()) {
    if (CanonicalName(entry.name()) == entry.name() && IsForNames(entry.address()) &&
        !by_name_.contains(entry.name()) && !by_address_.contains(entry.address())) {
      Add(entry.name(), entry.address());
    }
  }
}

void NameTable::Save(store::v1::GuestNetwork& saved) const {
  saved.set_last_address(last_address_);
  for (const Entry& entry : entries_) {
    store::v1::GuestNetwork::Name& name = *saved.add_names();
    name.set_name(entry.name);
    name.set_address(entry.address);
  }
}

uint32_t NameTable::AddressOf(const std::string& name) {
  if (const auto known = by_name_.find(name); known != by_name_.end()) {
    return Use(known->second).address;
  }
  // In turn, so that a forgotten name's address stays unused for as long as it can.
  do {
    last_address_ = IsForNames(last_address_ + 1) ? last_address_ + 1 : kFirstAddress;
  } while (by_address_.contains(last_address_));
  Add(name, last_address_);
  return last_address_;
}

std::optional<std::string> NameTable::NameAt(uint32_t address) {
  const auto known = by_address_.find(address);
  if (known == by_address_.end()) return std::nullopt;
  return Use(known->second).name;
}

void NameTable::Add(const std::string& name, uint32_t address) {
  if (entries_.size() == kMaxNames) {
    by_name_.erase(entries_.front().name);
    by_address_.erase(entries_.front().address);
    entries_.pop_front();
  }
  by_name_[name] = by_address_[address] = entries_.insert(entries_.end(), {name, address});
}

const NameTable::Entry& NameTable::Use(Entries::iterator entry) {
  entries_.splice(entries_.end(), entries_, entry);
  return *entry;
}

}  // namespace snapvm::server::net

// Something held, and given back when its holder is done with it.
#pragma once

#include <functional>
#include <memory>
#include <utility>

namespace snapvm::server {

class Lease {
 public:
  Lease() = default;
  explicit Lease(std::function<void()> give_back) : give_back_(std::move(give_back)) {}
  Lease(Lease&& other) noexcept : give_back_(std::exchange(other.give_back_, nullptr)) {}
  Lease& operator=(Lease&& other) noexcept {
    Release();
    give_back_ = std::exchange(other.give_back_, nullptr);
    return *this;
  }
  ~Lease() { Release(); }

  void Release() {
    if (give_back_) std::exchange(give_back_, nullptr)();
  }

 private:
  std::function<void()> give_back_;
};

// Gives them back in this order.
inline Lease Both(Lease first, Lease second) {
  return Lease([held = std::make_shared<std::pair<Lease, Lease>>(
                    std::move(first), std::move(second))] { *held = {}; });
}

}  // namespace snapvm::server

// Something held, and given back when its holder is done with it.
#pragma once

#include <functional>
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

}  // namespace snapvm::server

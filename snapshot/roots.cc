#include "snapshot/roots.h"

namespace snapvm::snapshot {

void Roots::Add(const store::v1::Volume& volume) {
  if (!volume.root().empty()) volumes.push_back(volume);
}

void Roots::Add(const store::v1::Command& command) {
  Add(command.spec());
  for (const auto& segment : command.output()) Add(segment.content());
  for (const auto& segment : command.input()) Add(segment.content());
}

void Roots::Add(const store::v1::StepInput& input) {
  Add(input.request());
  Add(input.payload());
}

void Roots::Add(const store::v1::Exchange& exchange) {
  Add(exchange.head());
  Add(exchange.body());
  Add(exchange.transcript());
}

void Roots::Add(const store::v1::System& parts) {
  Add(parts.kernel().image());
  for (const auto& module : parts.kernel().modules()) Add(module.content());
}

Roots RootsOf(const store::v1::Snapshot& snapshot) {
  Roots roots{.system = snapshot.system(), .commands = snapshot.commands()};
  roots.Add(snapshot.memory());
  roots.Add(snapshot.disk());
  roots.Add(snapshot.devices());
  roots.Add(snapshot.names());
  return roots;
}

Roots RootsOf(const store::v1::Image& image) {
  Roots roots{.system = image.system()};
  roots.Add(image.disk());
  roots.Add(image.module_archive());
  return roots;
}

}  // namespace snapvm::snapshot

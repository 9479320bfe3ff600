#include "tests/fake/state.h"

#include <concepts>
#include <cstring>
#include <type_traits>
#include <utility>

namespace snapvm::fake {
namespace {

template <typename T, typename Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

// The members of each struct, for both directions.
void Members(Is<File> auto& file, auto&& visit) {
  visit(file.directory, file.mode, file.modify_seconds, file.content);
}
void Members(Is<Chunk> auto& chunk, auto&& visit) { visit(chunk.stream, chunk.offset, chunk.data); }
void Members(Is<Command> auto& c, auto&& visit) {
  visit(c.pid, c.text, c.script, c.directory, c.environment, c.status, c.begun, c.wake_time,
        c.timeout, c.start_time, c.input, c.input_bytes, c.input_open, c.output, c.acknowledged,
        c.output_bytes, c.exit);
}
void Members(Is<State> auto& s, auto&& visit) {
  visit(s.files, s.commands, s.host_name, s.session_id, s.last_pid, s.uptime);
}

size_t Padding(size_t position, size_t string_bytes) {
  return string_bytes < kPageSize ? 0 : -position % kPageSize;
}

struct Writer {
  template <typename T>
  void Put(const T& value) {
    if constexpr (std::integral<T>) {
      const auto wide = static_cast<uint64_t>(value);
      bytes.append(reinterpret_cast<const char*>(&wide), sizeof wide);
    } else if constexpr (std::same_as<T, std::string>) {
      Put(value.size());
      bytes.append(Padding(bytes.size(), value.size()), '\0').append(value);
    } else if constexpr (requires { value.first; }) {
      Put(value.first);
      Put(value.second);
    } else if constexpr (requires { value.size(); }) {
      Put(value.size());
      for (const auto& element : value) Put(element);
    } else {
      Members(value, [this](const auto&... members) { (Put(members), ...); });
    }
  }

  std::string bytes;
};

struct Reader {
  template <typename T>
  void Get(T& value) {
    if constexpr (std::integral<T>) {
      value = static_cast<T>(Number());
    } else if constexpr (std::same_as<T, std::string>) {
      const uint64_t size = Number();
      Take(Padding(position, size));
      value = Take(size);
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (uint64_t left = Number(); left > 0 && ok; --left) {
        std::string key;
        Get(key);
        Get(value[key]);
      }
    } else if constexpr (requires { value.size(); }) {
      for (uint64_t left = Number(); left > 0 && ok; --left) Get(value.emplace_back());
    } else {
      Members(value, [this](auto&... members) { (Get(members), ...); });
    }
  }

  uint64_t Number() {
    uint64_t number = 0;
    Take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  std::string_view Take(uint64_t size) {
    ok = ok && size <= bytes.size() - position;
    return ok ? bytes.substr(std::exchange(position, position + size), size) : "";
  }

  std::string_view bytes;
  size_t position = 0;
  bool ok = true;
};

template <typename T>
std::string SerializeValue(const T& value) {
  Writer writer;
  writer.Put(value);
  return std::move(writer.bytes);
}

template <typename T>
Status ParseValue(std::string_view bytes, T& value) {
  Reader reader{bytes};
  reader.Get(value);
  if (reader.ok && reader.position == bytes.size()) return OkStatus();
  return absl::DataLossError("a fake guest's state is damaged");
}

}  // namespace

std::string Serialize(const State& state) { return SerializeValue(state); }
std::string Serialize(const Files& files) { return SerializeValue(files); }
Status Parse(std::string_view bytes, State& state) { return ParseValue(bytes, state); }
Status Parse(std::string_view bytes, Files& files) { return ParseValue(bytes, files); }

}  // namespace snapvm::fake

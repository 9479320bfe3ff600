// An OpenSSL 3 provider whose random generator keeps no state: it asks the kernel each time, and
// the kernel is reseeded in each fork. OpenSSL's own would give every fork the same keys.
//
// It uses no library, so that it loads under any C library, and into a static OpenSSL.

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace {

constexpr unsigned kStrengthBits = 256;
constexpr size_t kMaxRequestBytes = 1 << 16;

// Returns the negated errno on failure.
long SystemCall(long number, long a, long b, long c = 0, long d = 0, long e = 0) {
  long result = 0;
  asm volatile("mov %5, %%r10; mov %6, %%r8; xor %%r9d, %%r9d; syscall"
               : "=a"(result)
               : "0"(number), "D"(a), "S"(b), "d"(c), "r"(d), "r"(e)
               : "rcx", "r8", "r9", "r10", "r11", "memory", "cc");
  return result;
}

// The functions' later parameters, such as additional input, are of no use here.
int Generate(void* /*context*/, unsigned char* out, size_t size, unsigned strength) {
  if (strength > kStrengthBits) return 0;
  while (size > 0) {
    const long got = SystemCall(SYS_getrandom, reinterpret_cast<long>(out), size);
    if (got == -EINTR) continue;
    if (got <= 0) return 0;
    out += got;
    size -= got;
  }
  return 1;
}

void ClearSeed(void* /*context*/, unsigned char* seed, size_t size) {
  if (seed != nullptr) SystemCall(SYS_munmap, reinterpret_cast<long>(seed), size);
}

// For a program that makes a generator of its own, with this one as its parent.
size_t GetSeed(void* context, unsigned char** out, int bits, size_t min_size, size_t max_size) {
  size_t size = (bits + 7) / 8;
  size = size < min_size ? min_size : size > max_size ? max_size : size;
  const long address =
      SystemCall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  if (address < 0) return 0;
  auto* seed = reinterpret_cast<unsigned char*>(address);
  if (Generate(context, seed, size, 0) == 0) {
    ClearSeed(context, seed, size);
    return 0;
  }
  *out = seed;
  return size;
}

bool IsNamed(const OSSL_PARAM& parameter, const char* name) {
  const char* key = parameter.key;
  for (; *key == *name && *key != '\0'; ++key) ++name;
  return *key == *name;
}

void SetNumber(OSSL_PARAM& parameter, uint32_t value) {
  if (parameter.data == nullptr) return;
  if (parameter.data_size == sizeof(uint32_t)) {
    *static_cast<uint32_t*>(parameter.data) = value;
  } else if (parameter.data_size == sizeof(uint64_t)) {
    *static_cast<uint64_t*>(parameter.data) = value;
  } else {
    return;
  }
  parameter.return_size = parameter.data_size;
}

int GetParameters(void* /*context*/, OSSL_PARAM* parameters) {
  for (OSSL_PARAM* each = parameters; each != nullptr && each->key != nullptr; ++each) {
    if (IsNamed(*each, OSSL_RAND_PARAM_STATE)) SetNumber(*each, EVP_RAND_STATE_READY);
    if (IsNamed(*each, OSSL_RAND_PARAM_STRENGTH)) SetNumber(*each, kStrengthBits);
    if (IsNamed(*each, OSSL_RAND_PARAM_MAX_REQUEST)) SetNumber(*each, kMaxRequestBytes);
  }
  return 1;
}

// Newer releases ask what a generator takes before they set it up.
const OSSL_PARAM* NoParameters() {
  static const OSSL_PARAM kNone[1] = {};
  return kNone;
}

void* NewContext() {
  static char context;  // Any pointer but null.
  return &context;
}

int Succeed() { return 1; }
void DoNothing() {}

// A macro, since a table that called a function would be filled by code at load time.
#define ENTRY(name, function) \
  { OSSL_FUNC_##name, reinterpret_cast<void (*)()>(function) }

const OSSL_DISPATCH kGenerator[] = {ENTRY(RAND_NEWCTX, NewContext),
                                    ENTRY(RAND_FREECTX, DoNothing),
                                    ENTRY(RAND_INSTANTIATE, Succeed),
                                    ENTRY(RAND_UNINSTANTIATE, Succeed),
                                    ENTRY(RAND_GENERATE, Generate),
                                    ENTRY(RAND_RESEED, Succeed),
                                    ENTRY(RAND_ENABLE_LOCKING, Succeed),
                                    ENTRY(RAND_LOCK, Succeed),
                                    ENTRY(RAND_UNLOCK, DoNothing),
                                    ENTRY(RAND_GETTABLE_CTX_PARAMS, NoParameters),
                                    ENTRY(RAND_GET_CTX_PARAMS, GetParameters),
                                    ENTRY(RAND_SETTABLE_CTX_PARAMS, NoParameters),
                                    ENTRY(RAND_SET_CTX_PARAMS, Succeed),
                                    ENTRY(RAND_GET_SEED, GetSeed),
                                    ENTRY(RAND_CLEAR_SEED, ClearSeed),
                                    {}};

// It goes by the name of OpenSSL's usual generator, and is only preferred to that one. So a
// program that cannot load this module still has a generator.
const OSSL_ALGORITHM kAlgorithms[] = {{"CTR-DRBG", "provider=snapvm", kGenerator, "getrandom"}, {}};

const OSSL_ALGORITHM* Query(void* /*provider*/, int operation, int* no_cache) {
  *no_cache = 0;
  return operation == OSSL_OP_RAND ? kAlgorithms : nullptr;
}

const OSSL_DISPATCH kProvider[] = {
    ENTRY(PROVIDER_QUERY_OPERATION, Query), ENTRY(PROVIDER_GET_PARAMS, Succeed), {}};

}  // namespace

extern "C" int OSSL_provider_init(const OSSL_CORE_HANDLE* /*core*/, const OSSL_DISPATCH* /*in*/,
                                  const OSSL_DISPATCH** out, void** context) {
  *out = kProvider;
  *context = nullptr;
  return 1;
}

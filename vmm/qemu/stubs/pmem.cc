// Stands in for the library of persistent memory, which no guest has. The real one brings six more.

extern "C" {

void pmem_memcpy_persist() { __builtin_trap(); }
void pmem_persist() { __builtin_trap(); }
}

// Stands in for the disassembler, which only QEMU's monitor and its debugging log would use.

extern "C" {

// CS_ERR_ARCH. QEMU then makes no other call.
int cs_open() { return 2; }

void cs_close() { __builtin_trap(); }
void cs_disasm_iter() { __builtin_trap(); }
void cs_free() { __builtin_trap(); }
void cs_malloc() { __builtin_trap(); }
void cs_option() { __builtin_trap(); }
}

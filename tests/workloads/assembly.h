/* Defines `long name(long)` in Intel syntax, so that no compiler can choose other instructions. */

#define ASSEMBLY(name, code)                                                              \
    long name(long);                                                                      \
    __asm__(".pushsection .text\n.intel_syntax noprefix\n.globl " #name "\n.type " #name \
            ", @function\n" #name ":\n" code "\n.size " #name ", .-" #name                \
            "\n.att_syntax\n.popsection")

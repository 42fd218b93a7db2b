# A 32-bit program that needs no C library. It prints `ready`, and waits for its standard input.

    .globl _start
_start:
    mov $4, %eax            # write
    mov $1, %ebx
    mov $ready, %ecx
    mov $6, %edx
    int $0x80
    mov $3, %eax            # read
    xor %ebx, %ebx
    int $0x80
    mov $1, %eax            # exit
    int $0x80

    .data
ready:
    .ascii "ready\n"

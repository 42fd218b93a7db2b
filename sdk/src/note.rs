//! The `nop` and its ELF note, laid out as `<sys/sdt.h>` does, so that other tools see it too.

#[cfg(all(
    target_arch = "x86_64",
    target_os = "linux",
    target_pointer_width = "64"
))]
macro_rules! mark {
    ($name:literal, $($argument:ident = $value:expr),+) => {
        #[expect(unsafe_code, reason = "only assembly can make the note")]
        // SAFETY: the only instruction is a nop. It must stay 1 byte long: some kernels turn a
        // probe on the 5-byte one into a call, which overwrites the red zone.
        unsafe {
            core::arch::asm!(
                "990: nop",
                ".pushsection .note.stapsdt, \"?\", \"note\"",
                ".balign 4",
                ".4byte 992f-991f, 994f-993f, 3",
                "991: .asciz \"stapsdt\"",
                "992: .balign 4",
                "993: .8byte 990b, _.stapsdt.base, 0",
                concat!(".asciz \"tracer\", \"", $name, "\""),
                concat!(".asciz \"", operands!($($argument)+), "\""),
                "994: .balign 4",
                ".popsection",
                ".ifndef _.stapsdt.base",
                ".pushsection .stapsdt.base, \"aGR\", \"progbits\", .stapsdt.base, comdat",
                ".weak _.stapsdt.base",
                ".hidden _.stapsdt.base",
                "_.stapsdt.base: .space 1",
                ".size _.stapsdt.base, 1",
                ".popsection",
                ".endif",
                $($argument = in(reg) $value,)+
                // Not `nomem`: a string must be written before the tracer reads it.
                options(att_syntax, readonly, nostack, preserves_flags),
            );
        }
    };
}

#[cfg(all(
    target_arch = "x86_64",
    target_os = "linux",
    target_pointer_width = "64"
))]
macro_rules! operands {
    ($first:ident $($rest:ident)*) => {
        concat!("-8@{", stringify!($first), "}" $(, " -8@{", stringify!($rest), "}")*)
    };
}

#[cfg(not(all(
    target_arch = "x86_64",
    target_os = "linux",
    target_pointer_width = "64"
)))]
macro_rules! mark {
    ($name:literal, $($argument:ident = $value:expr),+) => {
        $(let _ = $value;)+
    };
}

//! Generates assembly functions, with the shapes that are legal but that compilers seldom make.

use super::Random;
use super::conditions::CONDITIONS;

/// The registers that a function may overwrite, at each width.
const REGISTERS: [[&str; 4]; 7] = [
    ["rax", "eax", "ax", "al"],
    ["rdi", "edi", "di", "dil"],
    ["rsi", "esi", "si", "sil"],
    ["rdx", "edx", "dx", "dl"],
    ["rcx", "ecx", "cx", "cl"],
    ["r8", "r8d", "r8w", "r8b"],
    ["r9", "r9d", "r9w", "r9b"],
];

/// A prologue, its epilogue, and how far the first moves the stack pointer, if that is fixed.
const FRAMES: [(&str, &str, Option<usize>); 6] = [
    ("", "", Some(0)),
    ("", "", Some(0)),
    ("push rbx", "pop rbx", Some(8)),
    ("sub rsp, 24", "add rsp, 24", Some(24)),
    ("push rbp; mov rbp, rsp; sub rsp, 32", "leave", Some(40)),
    (
        "mov r10, rsp; and rsp, -32; push r10; push r12",
        "pop r12; pop rsp",
        None,
    ),
];

pub fn file(functions: &[String]) -> String {
    let table: String = (0..functions.len())
        .map(|n| format!(".quad f{n}, door{n}\n"))
        .collect();
    let helpers = symbol(
        "timed",
        "push rbp; mov rbp, rsp; and rsp, -16; call note_time; leave; ret",
    ) + &symbol("pointed_to", "mov qword ptr [rip+left_by_pointer], 1; ret");
    format!(
        ".intel_syntax noprefix\n.text\n{helpers}{}.data\n.globl functions\n.balign 8\nfunctions:\n{table}.quad 0, 0
        .section .note.GNU-stack, \"\", @progbits\n",
        functions.concat()
    )
}

fn symbol(name: &str, code: &str) -> String {
    format!(".type {name}, @function\n{name}:\n{code}\n.size {name}, .-{name}\n")
}

pub fn function(random: &mut Random, n: usize) -> String {
    let (prologue, epilogue, depth) = random.pick(&FRAMES);
    let mut it = Function {
        random,
        n,
        labels: 0,
        epilogue,
        depth: Some(0),
        cold: String::new(),
    };
    let landing = it.random.pick(&["", "endbr64"]);
    let [first, second] = [it.noise(), it.noise()];
    let back_edge = match it.random.below(8) {
        0 => again(&format!("f{n}")),
        1 => again(&format!(".Lside{n}")),
        _ => String::new(),
    };
    it.depth = depth;
    let blocks: String = (0..it.random.below(4)).map(|_| it.block() + "\n").collect();
    let exit = it.exit();
    // The `or` keeps the side door from being the function's first instruction.
    let hot = format!(
        "{landing}\n{first}\nor eax, eax\n.Lside{n}: {second}\n{back_edge}\n{prologue}\n{blocks}{exit}"
    );

    let door = match it.random.below(10) {
        _ if back_edge.contains(&format!("f{n}")) => format!(".set door{n}, 0\n"),
        0 => symbol(&format!("door{n}"), &format!("jmp .Lside{n}")),
        // Only a pointer in the data leads there.
        1 => format!(".set door{n}, .Lside{n}\n"),
        2 => symbol(
            &format!("door{n}"),
            &it.jump_table(&[format!(".Lside{n}"), format!(".Lside{n}")]),
        ),
        _ => format!(".set door{n}, 0\n"),
    };
    symbol(&format!("f{n}"), &hot) + &symbol(&format!("f{n}.cold"), &(it.cold + "ud2")) + &door
}

/// Jumps back three times out of four.
fn again(label: &str) -> String {
    format!("inc qword ptr [rip+turns]; test byte ptr [rip+turns], 3; jnz {label}")
}

struct Function<'a> {
    random: &'a mut Random,
    n: usize,
    labels: usize,
    epilogue: &'static str,
    depth: Option<usize>,
    cold: String,
}

impl Function<'_> {
    fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}_{}", self.n, self.labels)
    }

    fn branch(&mut self, label: &str) -> String {
        let [a, b] = [0; 2].map(|_| self.random.pick(&REGISTERS)[0]);
        format!("cmp {a}, {b}; j{} {label}", self.random.pick(&CONDITIONS))
    }

    fn jump_table(&mut self, targets: &[String; 2]) -> String {
        let (table, [even, odd]) = (self.label(), targets);
        format!(
            ".pushsection .rodata; .balign 4; {table}: .long {even}-{table}, {odd}-{table}; .popsection
            mov eax, edx; and eax, 1; lea r11, [rip+{table}]; movsxd rax, dword ptr [r11+rax*4]; add rax, r11; jmp rax"
        )
    }

    fn block(&mut self) -> String {
        let (label, other, noise) = (self.label(), self.label(), self.noise());
        match self.random.below(9) {
            0 => format!("{}\n{noise}\n{label}:", self.branch(&label)),
            1 => format!("{label}: {noise}\n{}", again(&label)),
            2 => format!("{}\n{}\n{label}:", self.branch(&label), self.exit()),
            3 => "call timed".to_owned(),
            4 => {
                let exit = self.exit();
                self.cold += &format!("{label}: {exit}\n");
                self.branch(&label)
            }
            5 => {
                self.cold += &format!("{label}: {noise}\njmp {other}\n");
                format!("{}\n{}\n{other}:", self.branch(&label), self.noise())
            }
            // A table is the only way into the cold part, and one of its targets is past a nop.
            6 => {
                let (exit, rest) = (self.exit(), self.label());
                self.cold += &format!("{label}: or eax, eax; nop\n{other}: {exit}\n");
                format!(
                    "{}\n{}\n{rest}:",
                    self.branch(&rest),
                    self.jump_table(&[label, other])
                )
            }
            // The table is in the cold part, and leads back.
            7 => {
                let entry = self.label();
                let table = self.jump_table(&[label.clone(), other.clone()]);
                self.cold += &format!("{entry}: {table}\n");
                format!("{}\n{label}: {noise}; nop\n{other}:", self.branch(&entry))
            }
            _ => noise,
        }
    }

    fn exit(&mut self) -> String {
        let before = self.noise();
        let depth = self.depth.replace(0);
        let after = self.noise();
        self.depth = depth;
        let leave = match self.random.below(10) {
            0 => "jmp timed".to_owned(),
            1 => format!("{}; ret", self.branch("timed")),
            2 => "lea r11, [rip+pointed_to]; jmp r11".to_owned(),
            3 => "rep ret".to_owned(),
            _ => "ret".to_owned(),
        };
        format!("{before}\n{}\n{after}\n{leave}", self.epilogue)
    }

    fn noise(&mut self) -> String {
        (0..self.random.below(4))
            .map(|_| self.instruction() + "; ")
            .collect()
    }

    fn instruction(&mut self) -> String {
        let random = &mut *self.random;
        let [to, from] = [0; 2].map(|_| random.pick(&REGISTERS));
        let width = random.pick(&[0, 0, 0, 1, 1, 2, 3]);
        let (a, b, small) = (to[width], from[width], random.below(8));
        let operation = random.pick(&[
            "mov", "mov", "add", "sub", "xor", "and", "adc", "xchg", "xadd",
        ]);
        match (random.below(20), self.depth) {
            (0..=3, _) => format!("{operation} {a}, {b}"),
            (4, _) => format!(
                "{} {a}, {}",
                random.pick(&["add", "sub", "mov"]),
                small as i32 - 4
            ),
            (5, _) => format!("{} {a}, {small}", random.pick(&["shl", "sar", "rol"])),
            (6, _) => format!("lea {}, [{}+{}*4-{small}]", to[width % 2], from[0], to[0]),
            (7, _) => format!(
                "{} {}, {}",
                random.pick(&["movzx", "movsx"]),
                to[width % 2],
                from[2 + small % 2]
            ),
            (8, _) => format!("movsxd {}, {}", to[0], from[1]),
            (9, _) => format!("imul {}, {}, -{small}", to[width % 2], from[width % 2]),
            (10, _) => format!(
                "cmov{} {}, {}",
                random.pick(&CONDITIONS),
                to[width % 2],
                from[width % 2]
            ),
            (11, _) => random
                .pick(&[
                    "cdqe",
                    "cqo",
                    "mul rcx",
                    "mov dh, cl",
                    "bswap rdi",
                    "neg r8",
                    "pause",
                ])
                .to_owned(),
            (12, _) => format!("mov byte ptr [rip+text+{small}], 120"),
            (13, _) => format!("mov [rsp-{}], {b}", 8 + small),
            (14, _) => format!("mov {a}, [rsp-{}]", 8 + small),
            (15, _) => format!("push {}; pop {}", from[0], to[0]),
            (16, Some(depth)) => format!("{operation} [rsp+{}], {b}", depth + 8 + small),
            (17, Some(depth)) => format!("mov {a}, [rsp+{}]", depth + 16),
            (18, _) => format!("movq xmm0, {}; movq {}, xmm0", from[0], to[0]),
            _ => "nop".to_owned(),
        }
    }
}

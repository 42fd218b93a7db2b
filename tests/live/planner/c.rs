//! Generates C functions, for the compilers to arrange as they will.

use super::Random;

const PARAMETERS: &str = "long a, char *s, long c, long d, long e, long f, long g, long h";

pub fn file(functions: &[String]) -> String {
    let table: String = (0..functions.len()).map(|n| format!("f{n}, 0, ")).collect();
    format!(
        "long note_time(long); extern long turns; volatile long sink;
        __attribute__((cold, noinline)) static long rare(long x) {{ sink = x; return note_time(x) + 1; }}
        {}
        void *const functions[] = {{{table} 0, 0}};\n",
        functions.join("\n")
    )
}

pub fn function(random: &mut Random, n: usize) -> String {
    let body = statements(random, 2);
    // The number keeps a compiler from merging two functions.
    format!(
        "long f{n}({PARAMETERS}) {{ {body} return {} + {n}; }}",
        value(random)
    )
}

fn statements(random: &mut Random, depth: u8) -> String {
    (0..random.below(4))
        .map(|_| statement(random, depth))
        .collect()
}

fn statement(random: &mut Random, depth: u8) -> String {
    let (variable, x, y) = (variable(random), value(random), value(random));
    let test = format!(
        "{x} {} {y}",
        random.pick(&["<", "<=", "==", "!=", "> (unsigned long)"])
    );
    let choice = random.below(if depth == 0 { 8 } else { 12 });
    let mut inner = || statements(random, depth - 1);
    match choice {
        0 | 1 => format!("{variable} = {x};"),
        2 => format!("s[{variable} & 7] = 'x';"),
        3 => format!("sink = {x};"),
        4 => format!("{variable} += note_time({x});"),
        5 => format!("if ({test}) return {variable};"),
        6 => format!("if ({test}) return note_time({variable});"),
        7 => format!("if ({test}) {{ sink = rare({x}); return rare({y}) ^ {variable}; }}"),
        8 => format!("if ({test}) {{ {} }} else {{ {} }}", inner(), inner()),
        9 => format!(
            "do {{ {} }} while (++*(volatile long *)&turns % 7 > 3);",
            inner()
        ),
        10 => format!("for (int i = 0, n = {x} & 3; i < n; i++) {{ {} }}", inner()),
        _ => {
            let cases: String = (0..6)
                .map(|it| format!("case {it}: sink = {it}; {} break;", inner()))
                .collect();
            format!("switch ({x} & 7) {{ {cases} }}")
        }
    }
}

fn variable(random: &mut Random) -> &'static str {
    random.pick(&["a", "c", "d", "e", "f", "g", "h"])
}

fn value(random: &mut Random) -> String {
    let (x, y) = (variable(random), variable(random));
    match random.below(6) {
        0 => format!("({x} {} {y})", random.pick(&["+", "-", "*", "^", "&"])),
        1 => format!(
            "({}){x}",
            random.pick(&["int", "unsigned", "short", "unsigned char"])
        ),
        2 => format!("({x} * 8 + 3)"),
        3 => format!("s[{x} & 7]"),
        _ => x.to_owned(),
    }
}

//! Other people's readers, which `scripts/test` installs.

use std::io::{ErrorKind, Write, stderr};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// The program's output, or `None` if it is not installed.
pub fn tool(folder: &Path, program: &str, arguments: &[&str]) -> Option<String> {
    let output = match Command::new(program)
        .current_dir(folder)
        .args(arguments)
        .output()
    {
        Err(error) if error.kind() == ErrorKind::NotFound => return skip(program),
        output => output.unwrap(),
    };
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{program}: {stdout}{stderr}");
    Some(stdout)
}

/// Says that a check was left out. Under CI, none may be.
pub fn skip<T>(missing: &str) -> Option<T> {
    assert!(
        std::env::var_os("CI").is_none(),
        "this test needs {missing}, and CI may not skip it"
    );
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // The test runner would hide `eprintln!`.
    _ = writeln!(stderr(), "SKIPPED part of {test}: it needs {missing}");
    None
}

/// The JSON that a script prints.
pub fn python(folder: &Path, script: &str, argument: &str) -> Option<Value> {
    let python = (std::env::var("READERS_PYTHON").ok()).or_else(|| skip("READERS_PYTHON"))?;
    Some(serde_json::from_str(&tool(folder, &python, &["-c", script, argument])?).unwrap())
}

/// The rows of each query, by DuckDB.
pub fn sql(folder: &Path, queries: &[&str]) -> Option<Value> {
    let script = "import duckdb, json, sys
print(json.dumps([duckdb.sql(it).fetchall() for it in sys.argv[1].split(';')]))";
    python(folder, script, &queries.join(";"))
}

//! Other people's readers, which `scripts/test` installs.

use std::io::ErrorKind;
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

fn skip<T>(missing: &str) -> Option<T> {
    assert!(
        std::env::var("CI").as_deref() != Ok("true"),
        "{missing} is missing"
    );
    eprintln!("skipped: {missing} is missing");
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

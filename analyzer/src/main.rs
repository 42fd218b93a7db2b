use std::process::ExitCode;

use analyzer::cli::Cli;
use clap::Parser;

fn main() -> ExitCode {
    Cli::parse().run()
}

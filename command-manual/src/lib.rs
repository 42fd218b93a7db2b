//! Shell completions and man pages, made from the definition of a command. The tracer shares it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Command, Subcommand};
use clap_complete::Shell;
use clap_mangen::Man;

#[derive(Subcommand)]
pub enum Manual {
    /// Print the script with which a shell completes this command
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Write a man page for this command, and one for each subcommand
    ManPages {
        /// Where to write them, such as ~/.local/share/man/man1
        directory: PathBuf,
    },
}

impl Manual {
    pub fn write(&self, mut command: Command, out: &mut impl Write) -> Result<()> {
        let name = command.get_name().to_owned();
        match self {
            Self::Completions { shell } => {
                // The generator panics if it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut command, name, &mut script);
                Ok(out.write_all(&script).and_then(|()| out.flush())?)
            }
            Self::ManPages { directory } => {
                let source = format!("{name} {}", command.get_version().unwrap_or_default());
                command = command.disable_help_subcommand(true);
                command.build();
                std::fs::create_dir_all(directory)
                    .and_then(|()| write_pages(&command, &source, directory))
                    .with_context(|| format!("cannot write to {}", directory.display()))
            }
        }
    }
}

fn write_pages(command: &Command, source: &str, directory: &Path) -> io::Result<()> {
    Man::new(command.clone())
        .source(source)
        .generate_to(directory)?;
    command
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .try_for_each(|command| write_pages(command, source, directory))
}

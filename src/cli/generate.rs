//! The installed files that are derived from the code: man pages and completions.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap_complete::Shell;

use super::Outcome;

/// Write man pages and completions, laid out as under PREFIX/share
#[derive(clap::Args)]
pub struct Args {
    share: PathBuf,
}

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/gresgate"),
    (Shell::Zsh, "zsh/site-functions/_gresgate"),
    (Shell::Fish, "fish/vendor_completions.d/gresgate.fish"),
];

impl Args {
    pub fn run(self, all: &clap::Command) -> Outcome {
        let Self { share } = self;
        let pages = share.join("man/man1");
        fs::create_dir_all(&pages)?;
        clap_mangen::generate_to(documented(all), pages)?;

        for (shell, path) in COMPLETIONS {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut documented(all), "gresgate", &mut script);
            write(&share.join(path), &script)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The command without its hidden subcommands, which completions would otherwise offer.
fn documented(all: &clap::Command) -> clap::Command {
    clap::Command::new("gresgate")
        .about(all.get_about().cloned().unwrap_or_default())
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .args(all.get_arguments().cloned())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, bytes)
}

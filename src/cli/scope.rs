//! Picks the clusters and partitions that `idle` and `jobs` cover.

use std::error::Error;
use std::io;
use std::process::ExitCode;

use super::output::{self, Tone};
use crate::cluster::Text;
use crate::slurm::query::{self, Config};

#[derive(clap::Args)]
pub struct Scope {
    /// Only these partitions
    #[arg(short, long = "partition", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    pub partitions: Vec<String>,
    /// Ask these clusters, or 'all', which slurmdbd must know
    #[arg(short = 'M', long, value_name = "NAME", value_delimiter = ',')]
    clusters: Vec<String>,
}

/// What each cluster that answered said.
pub struct Answers<T> {
    pub each: Vec<(Text, T)>,
    /// Failure if another cluster did not answer.
    pub status: ExitCode,
}

impl Scope {
    pub fn ask<T>(
        &self,
        ask: impl Fn(&Config) -> Result<T, query::Error>,
    ) -> Result<Answers<T>, Box<dyn Error>> {
        let config = query::connect()?;
        if self.clusters.is_empty() {
            let answer = ask(config).map_err(explain)?;
            return Ok(Answers {
                each: vec![(config.cluster_name.clone(), answer)],
                status: ExitCode::SUCCESS,
            });
        }
        let (mut each, mut failures) = (Vec::new(), Vec::new());
        for (name, answer) in query::on_clusters(&self.clusters, || ask(&Config::load()?))? {
            match answer {
                Ok(answer) => each.push((name, answer)),
                Err(error) => failures.push(format!("cluster {name}: {}", explain(error))),
            }
        }
        if each.is_empty() {
            return Err(failures.join("\n").into());
        }
        failures.iter().for_each(output::note);
        Ok(Answers { each, status: if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE } })
    }

    pub fn names(&self, partition: &str) -> bool {
        self.partitions.iter().any(|name| name == partition)
    }

    /// Refuses a partition that was asked for and is not among `known`.
    pub fn check<'a>(&self, known: impl Iterator<Item = &'a Text> + Clone) -> Result<(), String> {
        let unknown = self.partitions.iter().find(|name| known.clone().all(|known| known != name));
        unknown.map_or(Ok(()), |name| Err(format!("there is no partition {name}")))
    }

    /// Names the cluster before its tables, as `sinfo -M` does.
    pub fn heading(&self, cluster: &str) -> io::Result<()> {
        if self.clusters.is_empty() {
            Ok(())
        } else {
            output::toned_line(Tone::Heading, format_args!("CLUSTER: {cluster}"))
        }
    }
}

fn explain(error: query::Error) -> String {
    if error.is_denied() {
        format!("{error}; PrivateData hides them from this user, so there is not even a partial view")
    } else {
        error.to_string()
    }
}

/// Root and SlurmUser see everything.
pub fn is_privileged(config: &Config) -> bool {
    [0, config.slurm_uid].contains(&nix::unistd::geteuid().as_raw())
}

//! `gresgate jobs`.

mod row;

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::mem::ManuallyDrop;
use std::time::Duration;

use serde::Serialize;

use row::{Count, Row};

use super::clusters::{Scope, is_privileged, unless_private};
use super::users::Users;
use crate::cli::Outcome;
use crate::cli::output::{self, Table, Tone};
use crate::cluster::{Cluster, Text};
use crate::hostlist;
use crate::slurm::query::{self, Config, JobInfo, Jobs, Nodes, Partitions};

const NAME_SERVICE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Only these users' jobs
    #[arg(short, long = "user", value_name = "NAME", value_delimiter = ',')]
    users: Vec<String>,
    /// Only the totals
    #[arg(long, value_enum)]
    by: Option<Grouping>,
    /// Print JSON: an object for each job, or with --by for each total
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Grouping {
    User,
    Account,
}

#[derive(Default, Serialize)]
struct Total<'a> {
    cluster: &'a str,
    name: &'a str,
    running_jobs: u64,
    #[serde(flatten)]
    held: Count,
    pending_jobs: u64,
    pending_gpus: u64,
}

struct Listing {
    rows: Vec<Row>,
    partitions: Vec<Text>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let uids = self.users.iter().map(|name| uid(name)).collect::<Result<Vec<_>, _>>()?;
        let answers = self.scope.ask(|config| self.list(config, &uids))?;
        self.scope.check(answers.each.iter().flat_map(|(_, listing)| &listing.partitions))?;
        let mut listings = answers.each.iter().map(|(cluster, listing)| (cluster, &listing.rows));
        match (self.json, self.by) {
            (true, None) => output::json_list(listings.flat_map(|(_, rows)| rows))?,
            (true, Some(by)) => output::json_list(listings.flat_map(|(_, rows)| totals(rows, by)))?,
            (false, _) => listings.try_for_each(|(cluster, rows)| self.print(cluster, rows))?,
        }
        Ok(answers.status)
    }

    fn list(&self, config: &Config, uids: &[u32]) -> Result<Listing, query::Error> {
        // Freeing the answer would take a tenth of the command's time.
        let all = ManuallyDrop::new(Jobs::load_with_grants()?);
        if config.private_jobs && !is_privileged(config) {
            output::note(
                "this view is partial unless you are an operator: PrivateData hides other users' jobs",
            );
        }
        let jobs: Vec<_> = all.iter().filter(|&job| self.covers(job, uids)).collect();
        // Most queues can be counted without the nodes, which cost the controller as much again.
        let needed = jobs.iter().any(|job| job.is_pending() && job.demand_depends_on_nodes());
        let cluster = if needed { unless_private(load_cluster(config))? } else { None };
        let users = Users::look_up(jobs.iter().map(|job| job.uid()), NAME_SERVICE_PATIENCE);
        let row = |job: JobInfo| Row::new(&config.cluster_name, job, users.name(job.uid()), cluster.as_ref());
        let mut rows: Vec<_> = jobs.into_iter().map(row).collect();
        rows.sort_by_cached_key(|row| (row.pending, row.job_id));
        Ok(Listing { rows, partitions: self.partitions()? })
    }

    /// The cluster's partitions, if `-p` has to be checked. Where they are private, any name passes.
    fn partitions(&self) -> Result<Vec<Text>, query::Error> {
        let known = if self.scope.partitions.is_empty() { None } else { unless_private(Partitions::load())? };
        Ok(match known {
            Some(known) => known.list.into_iter().map(|partition| partition.name).collect(),
            None => self.scope.partitions.iter().map(Text::from).collect(),
        })
    }

    fn covers(&self, job: JobInfo, uids: &[u32]) -> bool {
        (job.is_pending() || job.has_started())
            && (uids.is_empty() || uids.contains(&job.uid()))
            && (self.scope.partitions.is_empty()
                || job.partition().split(',').any(|name| self.scope.names(name)))
    }

    fn print(&self, cluster: &str, rows: &[Row]) -> io::Result<()> {
        self.scope.heading(cluster)?;
        if let Some(by) = self.by {
            return print_totals(rows, by);
        }
        print_jobs(rows)?;
        let has_accounts = rows.iter().any(|row| !row.account.is_empty());
        for (by, wanted) in [(Grouping::User, !rows.is_empty()), (Grouping::Account, has_accounts)] {
            if wanted {
                output::line("")?;
                print_totals(rows, by)?;
            }
        }
        Ok(())
    }
}

fn uid(user: &str) -> Result<u32, Box<dyn Error>> {
    let named = nix::unistd::User::from_name(user).ok().flatten().map(|user| user.uid.as_raw());
    Ok(named.or(user.parse().ok()).ok_or_else(|| format!("there is no user {user}"))?)
}

fn load_cluster(config: &Config) -> Result<Cluster, query::Error> {
    Ok(query::cluster(&Nodes::load_without_use()?, &Partitions::load()?, config))
}

fn totals(rows: &[Row], by: Grouping) -> Vec<Total<'_>> {
    let mut totals = BTreeMap::new();
    for row in rows {
        let name = match by {
            Grouping::User => row.user.as_str(),
            Grouping::Account => row.account.as_str(),
        };
        let total =
            totals.entry(name).or_insert_with(|| Total { cluster: &row.cluster, name, ..Total::default() });
        if row.pending {
            total.pending_jobs += row.copies;
            total.pending_gpus = total.pending_gpus.saturating_add(row.gpus.gpus.saturating_mul(row.copies));
        } else {
            total.running_jobs += 1;
            total.held.add(&row.gpus);
        }
    }
    let mut totals: Vec<_> = totals.into_values().collect();
    totals.sort_by_key(|total| std::cmp::Reverse(total.held.gpus));
    totals
}

fn print_jobs(rows: &[Row]) -> io::Result<()> {
    let mut table =
        Table::new(["JOBID", "USER", "PARTITION", "NAME", "STATE", ">GPUS", "NODES USED", "GPUS BY NODE"]);
    for row in rows {
        let spare = row.nodes_used < row.nodes_allocated;
        let mark = if spare { " !" } else { "" };
        let (used, place) = match row.pending {
            true => (String::new(), row.gpus.to_string()),
            false => (format!("{} of {}{mark}", row.nodes_used, row.nodes_allocated), by_node(row)),
        };
        let tone = if spare { Tone::Warning } else { Tone::Plain };
        table.toned_row(
            tone,
            [&row.label, &row.user, &row.partition, &row.name, &row.state, &row.gpus.gpus, &used, &place],
        );
    }
    table.print()
}

/// Such as `n[1-2]=a100:2 n3=h100:1`: what the job holds on each of those nodes.
fn by_node(row: &Row) -> String {
    let runs = row.by_node.chunk_by(|a, b| a.1 == b.1);
    let runs = runs.map(|run| format!("{}={}", hostlist::fold(run.iter().map(|(node, _)| node)), run[0].1));
    runs.collect::<Vec<_>>().join(" ")
}

fn print_totals(rows: &[Row], by: Grouping) -> io::Result<()> {
    let heading = match by {
        Grouping::User => "USER",
        Grouping::Account => "ACCOUNT",
    };
    let mut table = Table::new([heading, ">RUNNING", ">GPUS", ">PENDING", ">PENDING GPUS", "GPUS BY TYPE"]);
    for total in totals(rows, by) {
        let name = if total.name.is_empty() { "-" } else { total.name };
        table.row([
            &name,
            &total.running_jobs,
            &total.held.gpus,
            &total.pending_jobs,
            &total.pending_gpus,
            &total.held,
        ]);
    }
    table.print()
}

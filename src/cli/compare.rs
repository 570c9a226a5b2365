//! `gresgate compare`.

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use indicatif::{ProgressBar, ProgressStyle};

use super::outcome::Result;
use super::output::{self, Tone};
use super::period::Period;
use super::{Outcome, inputs};
use crate::cluster::Cluster;
use crate::conf::Conf;
use crate::counted;
use crate::job::sbatch;
use crate::policy::{Client, Policy};
use crate::record::decision::Decisions;
use crate::record::log::{ReadError, Reader};
use crate::record::policy_files::PolicyFiles;
use crate::sandbox::client::Request;
use crate::sandbox::plugin_dir;
use crate::simulate::compare::literals::Literals;
use crate::simulate::compare::report::Report;
use crate::simulate::compare::{Comparison, generate, lua};
use crate::simulate::scenario::Scenario;
use crate::simulate::test_user::TestUser;

/// Of the different requests in the logs, so many are sent.
const MOST_RECORDED: usize = 20_000;

/// Show where a job_submit.lua and a policy treat the same requests differently
///
/// The requests are the policy's tests, those in the logs, and generated ones. They go through Slurm's own Lua
/// plugin in a throwaway controller. Every rule counts as enforced. The exit status is 1 if any request differs.
#[derive(clap::Args)]
pub struct Args {
    /// The script
    #[arg(long, value_name = "SCRIPT")]
    lua: PathBuf,
    /// The policy
    #[arg(long)]
    policy: PathBuf,
    /// The nodes and partitions [default: the policy's test_cluster, or else slurm.conf]
    #[arg(long, value_name = "FILE")]
    conf: Option<PathBuf>,
    /// How many requests to generate
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(..=100_000))]
    generate: u32,
    /// Let the script run commands, write files and load modules in C, as you
    #[arg(long)]
    allow_commands: bool,
    #[command(flatten)]
    period: Period,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Plain or gzipped logs of decisions, or a directory of them
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let script =
            fs::read(&self.lua).map_err(|error| format!("cannot read {}: {error}", self.lua.display()))?;
        let policy = inputs::read_policy(&self.policy)?.enforced();
        let conf = self.conf.clone().or_else(|| inputs::test_cluster(&policy, &self.policy));
        let site = inputs::read_site(conf.as_deref())?;
        let recorded = self.recorded()?;
        if plugin_dir().is_some_and(|directory| !directory.join("job_submit_lua.so").exists()) {
            return Err(
                "this Slurm has no job_submit/lua plugin\nhelp: run this where the script is in use".into()
            );
        }
        let mut spec = inputs::spec_like(&site, conf.as_deref());
        let directory = Some(path::absolute(&self.policy)?.with_file_name(""));
        let plain = inputs::capture_as(spec.clone(), &site, &policy.settings, directory.clone())?;
        lua::load_into(&mut spec, &path::absolute(&self.lua)?, !self.allow_commands);
        let scripted = inputs::capture_as(spec, &site, &policy.settings, directory)?;

        let scenarios = [self.made_up(&script, &policy, &site, &plain.cluster)?, recorded].concat();
        // It draws only on a terminal.
        let progress = ProgressBar::new(2 * scenarios.len() as u64)
            .with_style(ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")?);
        let report = Comparison { policy: &policy, plain: &plain, scripted: &scripted }
            .run(&scenarios, &|| progress.inc(1));
        progress.finish_and_clear();
        let report = report?;
        if self.json {
            output::json(&report)?;
        } else {
            print(&report, &self.lua)?;
        }
        Ok(if report.different == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The tests for this cluster, and the generated requests.
    fn made_up(
        &self,
        script: &[u8],
        policy: &Policy,
        site: &Conf,
        cluster: &Cluster,
    ) -> Result<Vec<Scenario>> {
        let mut literals = Literals::default();
        PolicyFiles::read(&self.policy)?
            .texts()
            .chain([script])
            .for_each(|text| literals.add(&String::from_utf8_lossy(text)));
        let is_here = |name: &String| name.eq_ignore_ascii_case(&cluster.name);
        let tests = policy.tests.iter().filter(|test| test.cluster.as_ref().is_none_or(is_here));
        let generated = generate::generate(&literals, cluster, self.generate as usize);
        let generated = generated.iter().map(|words| generate::scenario(words, site));
        Ok(tests.map(|test| Scenario::of_test(test, site, policy)).chain(generated).collect())
    }

    /// The submissions in the logs, each once for its user.
    fn recorded(&self) -> Result<Vec<Scenario>> {
        let (mut scenarios, mut seen) = (vec![], HashSet::new());
        if self.logs.is_empty() {
            return Ok(scenarios);
        }
        for next in Decisions::new(Reader::new(inputs::decision_logs(&self.logs)?)?) {
            let record = match next {
                Ok((record, _)) if record.update.is_none() && self.period.contains(record.time) => record,
                Ok(_) => continue,
                Err(error @ ReadError::File(_)) => return Err(error.into()),
                Err(error) => {
                    output::note(error);
                    continue;
                }
            };
            let job = &record.job;
            let mut words = sbatch::options(job);
            words.retain(|word| word.starts_with("--"));
            words.extend(job.work_dir.iter().map(|directory| format!("--chdir={directory}")));
            words.extend(job.interactive.then(|| "true".into()));
            let request = Request::new(if job.interactive { Client::Srun } else { Client::Sbatch }, words);
            if seen.insert((job.uid, request.clone())) {
                scenarios.push(Scenario { request, update: vec![], user: TestUser::of_record(&record) });
            }
            if scenarios.len() == MOST_RECORDED {
                output::note(format_args!(
                    "warning: only the first {MOST_RECORDED} different requests are taken; --since starts later"
                ));
                break;
            }
        }
        Ok(scenarios)
    }
}

fn print(report: &Report, script: &Path) -> io::Result<()> {
    for example in &report.examples {
        let difference = &example.difference;
        output::toned_line(
            Tone::Bad,
            format_args!("{} ({})", difference.cause, counted(example.count as u64, "request")),
        )?;
        output::line(format_args!("  {}", example.sbatch))?;
        output::lines(
            (!example.circumstances.is_empty()).then(|| format!("    with:   {}", example.circumstances)),
        )?;
        output::lines([
            format!("    Lua:    {}", difference.lua),
            format!("    policy: {}", difference.policy),
            String::new(),
        ])?;
    }
    if !report.blocked.is_empty() {
        let heading = format!(
            "{} was kept from these, and got no output from them (--allow-commands lets it):",
            script.display()
        );
        output::toned_line(Tone::Warning, heading)?;
        output::lines(
            report
                .blocked
                .iter()
                .map(|(action, count)| format!("  {action} ({})", counted(*count as u64, "time"))),
        )?;
        output::line("")?;
    }
    let total = counted(report.total as u64, "request");
    match report.different {
        0 => output::toned_line(Tone::Good, format_args!("{total}: no difference")),
        different => {
            let causes = counted(report.examples.len() as u64, "cause");
            output::toned_line(Tone::Bad, format_args!("{total}: {different} different, for {causes}"))
        }
    }
}

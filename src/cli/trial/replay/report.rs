//! What a replay found, kept in bounded memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::cli::output::{self, Table, Tone};
use crate::cli::trial::options::Change;
use crate::cluster::Text;
use crate::counted;

/// Further rules or users are counted together, under [`OTHERS`].
const MAX_NAMES: usize = 10_000;
const OTHERS: &str = "(others)";

/// Of each kind. Past the first few, an example must show a rule that no earlier one does.
const MAX_EXAMPLES: usize = 10;
const FIRST_EXAMPLES: usize = 2;

/// The text lists so many rules and users; JSON has them all.
const ROWS_SHOWN: usize = 15;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NewlyRefused,
    NewlyAccepted,
    RewrittenDifferently,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub total: u64,
    changed: u64,
    #[serde(flatten)]
    counts: Counts,
    /// The policy needs a fact that the record lacks.
    pub undecided: u64,
    /// Lines and files that could not be read.
    pub unreadable: u64,
    by_rule: BTreeMap<Text, Counts>,
    by_user: BTreeMap<Text, Counts>,
    examples: Vec<Example>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    newly_refused: u64,
    newly_accepted: u64,
    rewritten_differently: u64,
}

#[derive(Serialize)]
pub struct Example {
    pub kind: Kind,
    pub time: Timestamp,
    pub user: Text,
    /// The job, if the request was an update.
    pub update_of: Option<u32>,
    /// As sbatch's options.
    pub request: String,
    pub rules: Vec<Text>,
    /// From the job as it was queued to the job as it would be.
    pub changes: Vec<Change>,
    /// The new message; of a job that is newly accepted, the old one.
    pub message: String,
}

impl Counts {
    /// Returns the new count.
    fn add(&mut self, kind: Kind) -> u64 {
        let count = match kind {
            Kind::NewlyRefused => &mut self.newly_refused,
            Kind::NewlyAccepted => &mut self.newly_accepted,
            Kind::RewrittenDifferently => &mut self.rewritten_differently,
        };
        *count += 1;
        *count
    }

    fn sum(self) -> u64 {
        self.newly_refused + self.newly_accepted + self.rewritten_differently
    }
}

impl Report {
    pub fn add(&mut self, kind: Kind, user: &str, rules: &[&str], example: impl FnOnce() -> Example) {
        self.changed += 1;
        let mut telling = self.counts.add(kind) <= FIRST_EXAMPLES as u64;
        entry(&mut self.by_user, user).add(kind);
        for rule in rules {
            telling |= entry(&mut self.by_rule, rule).add(kind) == 1;
        }
        if telling && self.examples_of(kind).count() < MAX_EXAMPLES {
            self.examples.push(example());
        }
    }

    fn examples_of(&self, kind: Kind) -> impl Iterator<Item = &Example> {
        self.examples.iter().filter(move |example| example.kind == kind)
    }

    pub fn print(&self) -> io::Result<()> {
        let Counts { newly_refused, newly_accepted, rewritten_differently } = self.counts;
        let total = counted(self.total, "recorded request");
        if self.changed == 0 {
            output::toned_line(Tone::Good, format_args!("{total}; none would be treated differently."))?;
        } else {
            output::toned_line(
                Tone::Heading,
                format_args!("{total}; {} would be treated differently:", self.changed),
            )?;
            output::line(format_args!(
                "{newly_refused} newly refused, {newly_accepted} newly accepted, \
                 {rewritten_differently} rewritten differently."
            ))?;
        }
        if self.undecided > 0 {
            let records = counted(self.undecided, "record");
            output::toned_line(
                Tone::Warning,
                format_args!("The policy needs facts that {records} did not keep."),
            )?;
        }
        if self.unreadable > 0 {
            output::toned_line(
                Tone::Warning,
                format_args!("{} could not be read.", counted(self.unreadable, "line")),
            )?;
        }
        print_counts("RULE", &self.by_rule)?;
        print_counts("USER", &self.by_user)?;
        self.print_examples(Kind::NewlyRefused, "Newly refused")?;
        self.print_examples(Kind::NewlyAccepted, "Newly accepted, with the old message")?;
        self.print_examples(Kind::RewrittenDifferently, "Rewritten differently")
    }

    fn print_examples(&self, kind: Kind, title: &str) -> io::Result<()> {
        for (index, example) in self.examples_of(kind).enumerate() {
            if index == 0 {
                output::line("")?;
                output::toned_line(Tone::Heading, format_args!("{title}, for example:"))?;
            }
            let time = example.time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string();
            let verb =
                example.update_of.map_or_else(|| "sbatch".into(), |job| format!("job {job} updated to"));
            output::line(format_args!("  {time} {}: {verb} {}", example.user, example.request))?;
            let details = example
                .changes
                .iter()
                .map(Change::to_string)
                .chain(example.message.lines().map(String::from));
            output::lines(details.map(|line| format!("    {line}")))?;
        }
        Ok(())
    }
}

fn entry<'a>(counts: &'a mut BTreeMap<Text, Counts>, name: &str) -> &'a mut Counts {
    let has_room = counts.len() < MAX_NAMES || counts.contains_key(name);
    counts.entry(if has_room { name } else { OTHERS }.into()).or_default()
}

fn print_counts(heading: &str, counts: &BTreeMap<Text, Counts>) -> io::Result<()> {
    if counts.is_empty() {
        return Ok(());
    }
    let mut rows: Vec<_> = counts.iter().collect();
    rows.sort_by_key(|(_, counts)| Reverse(counts.sum()));
    let mut table = Table::new([heading, ">REFUSED", ">ACCEPTED", ">REWRITTEN"]);
    for (name, counts) in rows.iter().take(ROWS_SHOWN) {
        table.row([name, &counts.newly_refused, &counts.newly_accepted, &counts.rewritten_differently]);
    }
    output::line("")?;
    table.print()?;
    output::lines(
        (rows.len() > ROWS_SHOWN).then(|| format!("and {} more; --json lists all", rows.len() - ROWS_SHOWN)),
    )
}

//! Spells a job as the sbatch options that ask for it.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::data::{Field, Fields, Job, Megabytes, Seconds, Sharing, THREAD_SPEC, TRES_LISTS};
use super::fields::job_fields;
use super::secret::Secret;
use super::tres::{Resource, TresList};
use crate::cluster::units::{show_memory, show_time};
use crate::cluster::{Memory, Text, TimeLimit};

/// What a rewrite or an update made of one option. `None` is an option that is not given.
#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub before: Option<String>,
    pub after: Option<String>,
}

/// The options that the user gave, but for the job's directory.
pub fn options(job: &Job) -> Vec<String> {
    let given = (Fields::all() - Field::WorkDir).into_iter().filter(|&field| job.given(field));
    let mut options: Vec<_> = given.filter_map(|field| option(job, field)).collect();
    options.dedup();
    let flags = [
        (job.overcommit, "--overcommit"),
        (job.spread, "--spread-job"),
        (job.fewest_nodes, "--use-min-nodes"),
    ];
    options.extend(flags.iter().filter(|(set, _)| *set).map(|(_, flag)| flag.to_string()));
    options
}

/// [`options`] on one line, as one would type them.
pub fn line(job: &Job) -> String {
    quoted(&options(job))
}

pub fn quoted(words: &[impl AsRef<str>]) -> String {
    let plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
    let quote = |word: &str| match word {
        _ if !word.is_empty() && word.chars().all(plain) => word.to_owned(),
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Whether a command line, or a directive at the head of its script, has `--gpus-per-node`.
pub fn names_gpus_per_node(command: &str, script: &str) -> bool {
    let head = script.lines().take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    head.filter(|line| line.starts_with("#SBATCH"))
        .chain([command])
        .any(|line| line.contains("--gpus-per-node"))
}

/// `line` with `--gpus-per-node` in the place of a `--gres` that asks only for GPUs.
pub fn with_gpus_per_node(line: &str) -> String {
    let respelt = |word: &str| {
        let items = word.strip_prefix("--gres=")?.split(',');
        let items: Option<Vec<_>> =
            items.map(|item| item.strip_prefix("gpu:").or(item.is_empty().then_some(""))).collect();
        Some(format!("--gpus-per-node={}", items?.join(",")))
    };
    Vec::from_iter(line.split(' ').map(|word| respelt(word).unwrap_or_else(|| word.into()))).join(" ")
}

pub fn changes(before: &Job, after: &Job) -> Vec<Change> {
    let differing =
        before.differences(after).into_iter().filter(|&field| before.given(field) || after.given(field));
    let mut changes: Vec<_> = differing
        .map(|field| Change { before: shown(before, field), after: shown(after, field) })
        .filter(|change| change.before.is_some() || change.after.is_some())
        .collect();
    changes.dedup();
    changes
}

/// Its [`option`], or else the field as a record has it.
pub fn shown(job: &Job, field: Field) -> Option<String> {
    option(job, field).or_else(|| {
        let name = serde_json::to_value(field).ok().filter(|_| !TRES_LISTS.contains(field))?;
        let value =
            serde_json::to_value(job).ok()?.get(name.as_str()?).filter(|value| !value.is_null())?.to_string();
        Some(format!("{}={value}", name.as_str()?))
    })
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [before, after] =
            [&self.before, &self.after].map(|option| option.as_deref().unwrap_or("(not given)"));
        write!(f, "{before} -> {after}")
    }
}

/// `None` if the job does not have the field, or sbatch has no option for it.
pub fn option(job: &Job, field: Field) -> Option<String> {
    macro_rules! by_table {
        ($($(#[$_doc:meta])* $member:ident: $variant:ident($_ty:ty), at $_at:ident as $_form:ident, option $option:literal
            $(=> $_rules:tt)?;)*) => {
            match field {
                $(Field::$variant => job.$member.as_ref()?.spell(Some($option).filter(|option| !option.is_empty())?),)*
            }
        };
    }
    match field {
        Field::MinNodes | Field::MaxNodes => {
            Some(match (job.min_nodes.or(job.max_nodes.and(Some(1)))?, job.max_nodes) {
                (least, Some(most)) if most != least => format!("--nodes={least}-{most}"),
                (least, _) => format!("--nodes={least}"),
            })
        }
        // Only `scontrol update` can say this.
        Field::MinCpus => Some(format!("NumCPUs={}", job.min_cpus?)),
        Field::Priority if job.is_held() => Some("--hold".into()),
        Field::Specialized if job.specialized >= Some(THREAD_SPEC) => {
            Some(format!("--thread-spec={}", job.specialized? - THREAD_SPEC))
        }
        _ => job_fields!(by_table),
    }
}

/// The value of a field.
trait Spell {
    /// As a word for sbatch. `option` is the field's own option, which some values have a variant of.
    fn spell(&self, option: &str) -> Option<String>;
}

macro_rules! spell_as_displayed {
    ($($ty:ty),*) => {
        $(impl Spell for $ty {
            fn spell(&self, option: &str) -> Option<String> {
                Some(format!("--{option}={self}"))
            }
        })*
    };
}

spell_as_displayed!(Text, String, u32, i32);

impl Spell for Seconds {
    fn spell(&self, option: &str) -> Option<String> {
        let local = Timestamp::from_second(*self).ok()?.to_zoned_datetime(TimeZone::system());
        local.strftime("%FT%T").to_string().spell(option)
    }
}

impl Spell for Secret {
    fn spell(&self, _: &str) -> Option<String> {
        None
    }
}

impl Spell for bool {
    fn spell(&self, option: &str) -> Option<String> {
        Some(format!("--{}{option}", if *self { "" } else { "no-" }))
    }
}

impl Spell for Megabytes {
    fn spell(&self, option: &str) -> Option<String> {
        memory(*self).spell(option)
    }
}

impl Spell for Memory {
    fn spell(&self, option: &str) -> Option<String> {
        match self {
            Self::PerNode(each) => each.spell(option),
            Self::PerCpu(each) => each.spell("mem-per-cpu"),
        }
    }
}

impl Spell for TimeLimit {
    fn spell(&self, option: &str) -> Option<String> {
        time(*self).spell(option)
    }
}

impl Spell for Sharing {
    fn spell(&self, option: &str) -> Option<String> {
        Some(match self {
            Self::Exclusive => format!("--{option}"),
            Self::Oversubscribe => "--oversubscribe".into(),
            kind => format!("--{option}={}", kind.name()),
        })
    }
}

/// Under the option for GPUs alone, if there is one and it will do.
impl Spell for TresList {
    fn spell(&self, option: &str) -> Option<String> {
        let Ok(items) = self.checked() else { return self.to_string().spell(option) };
        let items: Vec<_> = items.iter().filter(|item| !item.is_cpus()).collect();
        let gpu_option = option.strip_prefix("tres").filter(|_| items.iter().all(|item| item.is_gpu()));
        let word = |item: &&Resource| match gpu_option {
            Some(_) => item.to_string().replacen("gpu:", "", 1),
            None if option == "gres" => item.to_string(),
            None => format!("gres/{item}"),
        };
        let option =
            gpu_option.map_or(option.into(), |per| format!("gpus{}", per.trim_end_matches("-per-job")));
        Vec::from_iter(items.iter().map(word)).join(",").spell(&option).filter(|_| !items.is_empty())
    }
}

pub fn time(limit: TimeLimit) -> String {
    let mut text = String::new();
    let _ =
        show_time(if let TimeLimit::Minutes(minutes) = limit { minutes.into() } else { i64::MAX }, &mut text);
    text
}

pub fn memory(mb: u64) -> String {
    let mut text = String::new();
    let _ = show_memory(mb.try_into().unwrap_or(i64::MAX), &mut text);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_request_becomes_what_one_would_type() {
        let job = Job {
            name: Some("it's mine".into()),
            tres_per_node: Some("gres:gpu:a100:2,gres:scratch:10".into()),
            tres_per_task: Some("cpu=2,gres/gpu=1".into()),
            min_nodes: Some(2),
            max_nodes: Some(4),
            cpus_per_task: Some(2),
            cpus_per_node: Some(2),
            memory: Some(Memory::PerCpu(2048)),
            ..Job::default()
        };
        assert_eq!(
            line(&job),
            "'--job-name=it'\\''s mine' --gres=gpu:a100:2,scratch:10 --gpus-per-task=1 --nodes=2-4 \
             --cpus-per-task=2 --mem-per-cpu=2G"
        );
    }

    #[test]
    fn only_a_gres_of_gpus_is_respelt() {
        let line = "ask for --gres=gpu:a100:1,gpu:l4:2, without --gres=gpu:1,tmp:5";
        assert_eq!(
            with_gpus_per_node(line),
            "ask for --gpus-per-node=a100:1,l4:2, without --gres=gpu:1,tmp:5"
        );
    }

    #[test]
    fn a_change_of_spelling_is_no_change() {
        let before = Job { tres_per_job: Some("gres:gpu:1".into()), ..Job::default() };
        let after = Job {
            tres_per_job: Some("gres/gpu=1".into()),
            time_limit: Some(TimeLimit::Minutes(90)),
            ..Job::default()
        };
        assert_eq!(changes(&before, &after), [Change { before: None, after: Some("--time=1:30:00".into()) }]);
    }
}

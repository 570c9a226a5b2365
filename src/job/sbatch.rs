//! Spells a job as the sbatch options that ask for it.

use serde::Serialize;

use crate::cluster::{Memory, Text, TimeLimit};
use crate::gres;
use crate::job::{Field, Fields, Job, Sharing};
use crate::policy::{show_memory, show_time};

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
    options.extend(job.array.as_ref().map(|indexes| format!("--array={indexes}")));
    let flags = [(job.overcommit, "--overcommit"), (job.spread, "--spread-job")];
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

pub fn changes(before: &Job, after: &Job) -> Vec<Change> {
    let differing =
        before.differences(after).into_iter().filter(|&field| before.given(field) || after.given(field));
    let mut changes: Vec<_> = differing
        .map(|field| Change { before: option(before, field), after: option(after, field) })
        .collect();
    changes.dedup();
    changes
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [before, after] =
            [&self.before, &self.after].map(|option| option.as_deref().unwrap_or("(not given)"));
        write!(f, "{before} -> {after}")
    }
}

fn option(job: &Job, field: Field) -> Option<String> {
    let text = |name: &str, value: &Option<Text>| Some(format!("--{name}={}", value.as_ref()?));
    let number = |name: &str, value: Option<u32>| Some(format!("--{name}={}", value?));
    match field {
        Field::Name => text("job-name", &job.name),
        Field::Comment => text("comment", &job.comment),
        Field::WorkDir => text("chdir", &job.work_dir),
        Field::Partitions => text("partition", &job.partitions),
        Field::Account => text("account", &job.account),
        Field::Qos => text("qos", &job.qos),
        Field::Reservation => text("reservation", &job.reservation),
        Field::Constraint => text("constraint", &job.constraint),
        Field::Prefer => text("prefer", &job.prefer),
        Field::Wckey => text("wckey", &job.wckey),
        Field::Dependency => text("dependency", &job.dependency),
        Field::Licenses => text("licenses", &job.licenses),
        Field::RequiredNodes => text("nodelist", &job.required_nodes),
        Field::ExcludedNodes => text("exclude", &job.excluded_nodes),
        Field::TresPerJob => gpus("gpus", "tres-per-job", job.tres_per_job.as_ref()?),
        Field::TresPerNode => gpus("", "gres", job.tres_per_node.as_ref()?),
        Field::TresPerSocket => gpus("gpus-per-socket", "tres-per-socket", job.tres_per_socket.as_ref()?),
        Field::TresPerTask => gpus("gpus-per-task", "tres-per-task", job.tres_per_task.as_ref()?),
        Field::MinNodes | Field::MaxNodes => {
            Some(match (job.min_nodes.or(job.max_nodes.and(Some(1)))?, job.max_nodes) {
                (least, Some(most)) if most != least => format!("--nodes={least}-{most}"),
                (least, _) => format!("--nodes={least}"),
            })
        }
        Field::Tasks => number("ntasks", job.tasks),
        Field::TasksPerNode => number("ntasks-per-node", job.tasks_per_node),
        Field::TasksPerSocket => number("ntasks-per-socket", job.tasks_per_socket),
        Field::TasksPerGpu => number("ntasks-per-gpu", job.tasks_per_gpu),
        Field::SocketsPerNode => number("sockets-per-node", job.sockets_per_node),
        // Only `scontrol update` can say this.
        Field::MinCpus => Some(format!("NumCPUs={}", job.min_cpus?)),
        Field::CpusPerTask => number("cpus-per-task", job.cpus_per_task),
        Field::CpusPerNode => number("mincpus", job.cpus_per_node),
        Field::CpusPerGpu => number("cpus-per-gpu", job.cpus_per_gpu),
        Field::Memory => Some(match job.memory? {
            Memory::PerNode(mb) => format!("--mem={}", memory(mb)),
            Memory::PerCpu(mb) => format!("--mem-per-cpu={}", memory(mb)),
        }),
        Field::MemoryPerGpu => Some(format!("--mem-per-gpu={}", memory(job.memory_per_gpu?))),
        Field::TimeLimit => Some(format!("--time={}", time(job.time_limit?))),
        Field::TimeMin => Some(format!("--time-min={}", time(job.time_min?))),
        Field::Sharing => Some(String::from(match job.sharing? {
            Sharing::Exclusive => "--exclusive",
            Sharing::Oversubscribe => "--oversubscribe",
            Sharing::User => "--exclusive=user",
            Sharing::Mcs => "--exclusive=mcs",
            Sharing::Topo => "--exclusive=topo",
        })),
        Field::Nice => Some(format!("--nice={}", job.nice?)),
        Field::Requeue => Some(String::from(if job.requeue? { "--requeue" } else { "--no-requeue" })),
    }
}

/// A TRES list, under the option for GPUs alone if there is one and it will do.
fn gpus(gpu_option: &str, general_option: &str, list: &str) -> Option<String> {
    let Ok(mut items) = gres::items(list).collect::<Result<Vec<_>, _>>() else {
        return Some(format!("--{general_option}={list}"));
    };
    // Clients repeat `--cpus-per-task` here.
    items.retain(|item| item.name != "cpu");
    let only_gpus = !gpu_option.is_empty() && items.iter().all(gres::Item::is_gpu);
    let spell = |item: &gres::Item| {
        let (name, count) = (item.name, item.count);
        let model = item.model.map(|model| format!("{model}:")).unwrap_or_default();
        match general_option {
            _ if only_gpus => format!("{model}{count}"),
            "gres" => format!("{name}:{model}{count}"),
            _ => format!("gres/{name}:{model}{count}"),
        }
    };
    let spelt: Vec<_> = items.iter().map(spell).collect();
    let option = if only_gpus { gpu_option } else { general_option };
    (!spelt.is_empty()).then(|| format!("--{option}={}", spelt.join(",")))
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

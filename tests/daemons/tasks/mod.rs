//! Runs the cases of `tests/data/tasks` against the example policies.

mod shown;

use serde_json::Value;

use self::shown::Shown;
use crate::support::{Client, Lab, RELEASE, Ran, project_file};

macro_rules! tasks {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            run(&stringify!($name).replace('_', "-"));
        }
    )*};
}

tasks!(cpus_from_gpus fit_partitions gpu_required house_rules path_to_account route_and_licence);

fn run(name: &str) {
    let task: Value = serde_json::from_str(&project_file(&format!("tests/data/tasks/{name}.json"))).unwrap();
    let file = |name: &str| task["files"][name].as_str().unwrap();
    // The sandbox gives the nodes addresses of its own.
    let is_address =
        |word: &&str| ["NodeHostname=", "NodeAddr=", "Port="].iter().any(|key| word.starts_with(key));
    let nodes = file("nodes.conf").lines().map(|line| line.split(' ').filter(|word| !is_address(word)));
    let nodes: Vec<_> = nodes.map(|words| words.collect::<Vec<_>>().join(" ")).collect();
    let builder =
        Lab::builder().nodes(&nodes.join("\n")).conf(file("extra.conf")).file("gres.conf", file("gres.conf"));
    let lab = builder.policy(&project_file(&format!("examples/{name}.toml"))).start();

    let applies = |case: &&Value| {
        let is_refused =
            case["refused_by"].as_array().is_some_and(|releases| releases.contains(&RELEASE.into()));
        case["since"].as_str() <= Some(RELEASE) && !is_refused
    };
    let cases = task["cases"].as_array().unwrap().iter().filter(applies);
    let faults: Vec<_> =
        cases.filter_map(|case| Some(format!("{case}\n    {}", check(&lab, case).err()?))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn check(lab: &Lab, case: &Value) -> Result<(), String> {
    let user = lab.user(case["user"].as_str().unwrap());
    let accept = case["expect"]["outcome"] == "accept";
    let submitted = user.sbatch(&format!("--hold {}", case["sbatch"].as_str().unwrap()));
    let Some(words) = case["update"].as_str() else {
        outcome(&submitted, accept)?;
        return if accept { fields(case, &Shown::of(lab, submitted.job_id())) } else { Ok(()) };
    };
    outcome(&submitted, true)?;
    let (job, before) = (submitted.job_id(), Shown::of(lab, submitted.job_id()));
    outcome(&update(&user, job, words), accept)?;
    let after = Shown::of(lab, job);
    if !accept && after != before {
        return Err(format!("the refused update changed {before:?} to {after:?}"));
    }
    fields(case, &after)
}

fn update(user: &Client, job: u32, words: &str) -> Ran {
    user.run(&format!("scontrol update JobId={job} {words}"))
}

/// A refusal counts only if it is gresgate's. Slurm 22.05 passes on no text for an update.
fn outcome(ran: &Ran, accept: bool) -> Result<(), String> {
    let ours = ran.stderr.contains("gresgate") || (RELEASE < "23.02" && ran.stderr.contains(" for job "));
    let holds = if accept { ran.ok() } else { ran.code == Some(1) && ours };
    holds.then_some(()).ok_or_else(|| ran.to_string())
}

fn fields(case: &Value, components: &[Shown]) -> Result<(), String> {
    for (key, wanted) in case["expect"]["fields"].as_object().into_iter().flatten() {
        let (name, component) = key.split_once('+').unwrap_or((key, "0"));
        let found = components[component.parse::<usize>().unwrap()].field(name);
        let mut wanted = wanted.clone();
        if let Value::Array(items) = &mut wanted {
            items.sort_by_key(ToString::to_string);
        }
        if found != wanted {
            return Err(format!("{key} is {found}"));
        }
    }
    Ok(())
}

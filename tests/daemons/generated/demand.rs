//! Whatever Slurm grants lies within the demand.

use gresgate::job::{Asked, Bounds, Demand, Job};
use gresgate::record::saved::SavedCluster;
use serde_json::Value;

use super::site::{self, Grant, REPORT};
use super::{jobs, random, requests};
use crate::support::{DECISIONS, wait_for};

#[test]
fn grants_lie_within_the_demand() {
    let (lab, mut random) = (site::start("version = 1"), random());
    let saved = wait_for("the saved cluster", || {
        serde_json::from_str::<SavedCluster>(&lab.read("state/gresgate/cluster.json")).ok()
    });
    let mut queued = Vec::new();
    for number in 0..jobs() {
        let (name, options) = (format!("job{number}"), requests::options(&mut random));
        let sent = lab.user("bob").sbatch(&format!("-J {name} {options} {REPORT}"));
        if sent.ok() {
            queued.push((sent.job_id(), name, options));
        }
    }
    let grants = site::run_queue(&lab);
    lab.wait_record(DECISIONS, |record| record["job"]["name"] == queued[queued.len() - 1].1);
    let records = lab.records(DECISIONS);

    let (mut exact, mut faults) = (0, Vec::new());
    for (id, name, options) in &queued {
        let Some(grant) = grants.get(id) else { continue };
        let record = &records.iter().find(|record| record["job"]["name"] == **name).unwrap()["job"];
        let job: Job = serde_json::from_value(record.clone()).unwrap();
        let demand = Demand::anywhere(&job, &Asked::of(&job).unwrap(), Some(&saved.cluster));
        exact += usize::from(record["gpus"]["min"] == record["gpus"]["max"]);
        if let Some(what) = misfit(grant, &demand, &record["gpus"]) {
            faults.push(format!("{what}: sbatch {options}\n  {grant:?}\n  {demand:?}"));
        }
    }
    println!(
        "{} requests, {} queued, {} ran, {exact} of them with min = max",
        jobs(),
        queued.len(),
        grants.len()
    );
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(grants.len() as u64 * 3 > jobs(), "too few jobs ran to show anything");
}

fn misfit(grant: &Grant, demand: &Demand, recorded: &Value) -> Option<&'static str> {
    let within = |bounds: Bounds, count: u64| (bounds.min..=bounds.max).contains(&count);
    let model = |name| within(demand.gpus_of(name), grant.gpus.by_type.get(name).copied().unwrap_or(0));
    let recorded = Bounds { min: recorded["min"].as_u64().unwrap(), max: recorded["max"].as_u64().unwrap() };
    let checks = [
        ("recorded GPUs", within(recorded, grant.gpus.total)),
        ("GPUs", within(demand.gpus, grant.gpus.total)),
        ("models", model("a100") && model("h100")),
        ("nodes", within(demand.nodes, grant.nodes)),
        ("CPUs", within(demand.cpus, grant.cpus)),
    ];
    checks.into_iter().find(|(_, holds)| !holds).map(|(what, _)| what)
}

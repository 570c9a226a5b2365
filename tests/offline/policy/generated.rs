//! `explain` gives the decision of `decide`, on generated policies and jobs.

use fastrand::Rng;
use gresgate::policy::{Outcome, decide, explain};
use serde_json::{Value, json};

use super::{alice, cluster, policy, submit, update};

fn pick<'a, T: ?Sized>(rng: &mut Rng, choices: &[&'a T]) -> &'a T {
    choices[rng.usize(..choices.len())]
}

fn condition(rng: &mut Rng, depth: u8) -> String {
    let numbers = [
        "job.gpus.asked",
        "job.gpus.untyped",
        "job.nodes",
        "job.tasks",
        "job.cpus_per_task",
        "size(job.gpus.types)",
        "int(job.time_limit)",
        "job.gpus.max",
        "0",
        "1",
        "2",
        "-1",
        "4294967296",
    ];
    let names = ["job.partition", "job.gpus.types[0]", "'cpu'", "'mixed'", "'a100'", "''", "job.account"];
    let lists = ["job.gpus.types", "job.partitions", "['mixed', 'h100']", "['cpu']"];
    let flags = [
        "job.exclusive",
        "job.interactive",
        "has(job.time_limit)",
        "has(job.partitions)",
        "has(job.memory)",
        "has(job.qos)",
        "has(job.memory_per_gpu)",
        "has(request.comment)",
        "has(job.gpus)",
        "true",
        "false",
    ];
    let product =
        |rng: &mut Rng| (0..rng.u8(1..4)).map(|_| pick(rng, &numbers)).collect::<Vec<_>>().join(" * ");
    match rng.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => format!("{} {} {}", product(rng), pick(rng, &["<", "<=", "==", "!=", ">=", ">"]), product(rng)),
        1 => format!("{} {} {}", pick(rng, &names), pick(rng, &["==", "!="]), pick(rng, &names)),
        2 => format!("{} in {}", pick(rng, &names), pick(rng, &lists)),
        3 => pick(rng, &flags).into(),
        4 => format!("!({})", condition(rng, depth - 1)),
        _ => format!(
            "({} {} {})",
            condition(rng, depth - 1),
            pick(rng, &["&&", "||"]),
            condition(rng, depth - 1)
        ),
    }
}

fn rule(rng: &mut Rng, number: usize) -> String {
    let effects = [
        "warn = 'w'",
        "warn = 'w'",
        "warn = 'w'",
        "deny = 'd'",
        "default.partitions = 'mixed'",
        "remove.partitions = 'cpu'",
        "default.time_limit = '2'\ndefault.qos = 'q'",
        "default.gpu_type = 'a100'",
        "default.gpus = 2",
        "default.memory_per_gpu = '1G'",
        "clamp.time_limit.max = '1'",
        "default.comment = 'c'\nset.cpus_per_task = 2",
    ];
    let on = pick(rng, &["", "", "", "on = 'update'", "on = 'submit'", "mode = 'audit'"]);
    format!("[[rule]]\nname = 'r{number}'\n{on}\nwhen = \"{}\"\n{}\n", condition(rng, 3), pick(rng, &effects))
}

fn fields(rng: &mut Rng) -> Value {
    let gres = [
        "gres/gpu",
        "gres/gpu:2",
        "gres/gpu:a100:1",
        "gres/gpu:h100,gres/gpu:a100",
        "gres/gpu:mixed:1",
        "gres/gpu:odd:1",
        "gres/gpu:9007199254740993",
        "gres/gpu:-1",
    ];
    let options = [
        ("partitions", json!(pick(rng, &["cpu", "mixed", "ampere", "cpu,mixed", "closed", "odd"]))),
        (pick(rng, &["tres_per_node", "tres_per_job"]), json!(pick(rng, &gres))),
        ("min_nodes", json!(rng.u8(1..3))),
        ("tasks", json!(rng.u8(2..4))),
        ("cpus_per_task", json!(2)),
        ("time_limit", json!({ "minutes": rng.u8(1..3) })),
        ("memory", json!({ "per_node": 1 })),
        ("qos", json!("a,b")),
        ("sharing", json!("exclusive")),
    ];
    options.into_iter().filter(|_| rng.bool()).collect()
}

#[test]
fn explaining_changes_no_decision() {
    let (mut rng, cluster, mut accepted) = (Rng::with_seed(1), cluster(), 0);
    for _ in 0..120 {
        let text =
            (0..5).fold("on_error = 'accept'\n".to_string(), |text, number| text + &rule(&mut rng, number));
        let policy = policy(&text);
        for _ in 0..60 {
            let mut submission = if rng.u8(..4) > 0 {
                submit(fields(&mut rng))
            } else {
                update(fields(&mut rng), fields(&mut rng))
            };
            submission.job.interactive = rng.bool();
            let cluster = Some(&cluster).filter(|_| rng.u8(..8) > 0);
            let decision = decide(&policy, cluster, &submission, &alice());
            assert_eq!(
                decision,
                explain(&policy, cluster, &submission, &alice()).0,
                "{text}\n{submission:?}"
            );
            accepted += usize::from(decision.outcome == Outcome::Accept && !decision.fired.is_empty());
        }
    }
    assert!(accepted > 2000, "{accepted}");
}

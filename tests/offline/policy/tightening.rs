//! Updates of a job that was queued before a rule existed.

use gresgate::policy::Outcome;
use serde_json::{Value, json};

use super::{judge, policy, update};

fn passes(rule: &str, changes: Value) -> bool {
    let old = json!({
        "partitions": "ampere", "tres_per_node": "gres:gpu:a100:3", "min_nodes": 1, "max_nodes": 1, "cpus_per_task": 12,
        "time_limit": { "minutes": 200 }, "memory": { "per_node": 9000 }, "licenses": "cuda:5", "constraint": "ib",
    });
    let decision = judge(&policy(&format!("[[rule]]\n{rule}")), &update(old, changes));
    decision.outcome == Outcome::Accept
}

fn deny(when: &str) -> String {
    format!("name = 'r'\ndeny = 'no'\nwhen = \"{when}\"")
}

fn gpus(count: u32) -> Value {
    json!({ "tres_per_node": format!("gres:gpu:a100:{count}") })
}

#[test]
fn whatever_rule_it_breaks_its_owner_can_shorten_it_or_give_way() {
    let conditions = [
        "job.gpus.max > 1",
        "job.time_limit > '1:00:00'",
        "job.partition == 'ampere' && !('admins' in user.groups)",
        "job.gpus.types.exists(t, job.gpus.by_type[t].max > 1)",
        "job.cpus * 1.0 / job.gpus.asked > 2.5",
        "!has(job.account)",
        "{'cpu': 1}[job.partition] > 0",
    ];
    let presets = [
        "use = 'max-gpus'\nper_job = 1",
        "use = 'restrict-gpu-type'\ntypes = 'a100'\nusers = 'bob'",
        "use = 'max-per-gpu'\ncpus = 1\nconfine = true",
    ];
    for rule in conditions.map(deny).into_iter().chain(presets.map(String::from)) {
        assert!(passes(&rule, json!({ "time_limit": { "minutes": 100 } })), "{rule}");
        assert!(passes(&rule, json!({ "nice": 100 })), "{rule}");
        assert!(!passes(&rule, gpus(4)), "{rule}");
        assert!(!passes(&rule, json!({ "time_limit": { "minutes": 201 } })), "{rule}");
    }
}

#[test]
fn a_step_towards_the_limit_passes_and_one_away_from_it_does_not() {
    for (when, nearer, further) in [
        ("job.gpus.max > 1", gpus(2), json!({ "min_nodes": 2, "max_nodes": 2 })),
        ("job.cpus_per_gpu > 2", json!({ "cpus_per_task": 9 }), gpus(2)),
        ("!(job.cpus >= 20)", json!({ "nice": 1 }), json!({ "cpus_per_task": 11 })),
        ("job.licenses.get('cuda', 0) > 1", json!({ "licenses": "cuda:4" }), json!({ "licenses": "cuda:6" })),
        (
            "job.licenses.exists(l, job.licenses[l] > 1)",
            json!({ "licenses": "cuda:4,x" }),
            json!({ "licenses": "cuda:4,x:2" }),
        ),
        ("job.gpus.max > 1 || job.qos == 'high'", json!({ "qos": "low" }), json!({ "qos": "high" })),
        (
            "job.features.exists(f, f != 'x')",
            json!({ "constraint": "ib&x" }),
            json!({ "constraint": "ib&y" }),
        ),
    ] {
        assert!(passes(&deny(when), nearer), "{when}");
        assert!(!passes(&deny(when), further), "{when}");
    }
}

#[test]
fn one_broken_rule_excuses_no_other() {
    let both =
        format!("{}\n[[rule]]\nname = 'other'\ndeny = 'no'\nwhen = 'job.nice > 9'", deny("job.gpus.max > 1"));
    assert!(passes(&both, json!({ "nice": 9 })) && !passes(&both, json!({ "nice": 10 })));
}

#[test]
fn a_rule_about_updates_is_never_excused() {
    for rule in [
        deny("job.gpus.max > 1") + "\non = 'update'",
        deny("job.is_update && job.gpus.max > 1"),
        deny("update.sets.nice"),
    ] {
        assert!(!passes(&rule, json!({ "nice": 100 })), "{rule}");
    }
}

use super::has_row;
use crate::support::{Lab, wait_until};

#[track_caller]
fn wait_samples(lab: &Lab, samples: &[&str]) {
    for sample in samples {
        wait_until(sample, || {
            has_row(&lab.root().gresgate("metrics").succeeds().stdout, &format!("gresgate_{sample}"))
        });
    }
}

#[test]
fn metrics_follow_decisions_the_policy_and_the_gpus() {
    let rule = "version = 1\n[[rule]]\nname = \"small\"\nwhen = \"job.gpus.min > 2\"\ndeny = \"Too many.\"\n";
    let lab = Lab::builder().policy(rule).conf("MessageTimeout=10").start();
    let detected = [
        "a100|16|0-15|(null)|@DIR@/dev/nvidia0",
        "h100|16|0-15|(null)|@DIR@/dev/nvidia2",
        "h100|16|0-15|(null)|@DIR@/dev/nvidia3",
    ];
    lab.write("fake_gpus.conf", &(detected.join("\n") + "\n"));
    lab.start_node("n1");
    lab.user("bob").sbatch("-G3").fails();
    super::occupy(&lab, "bob", "-w n1 --gres=gpu:h100:1");
    wait_samples(
        &lab,
        &[
            r#"decisions_total{event="submit",outcome="accept"} 1"#,
            r#"decisions_total{event="submit",outcome="reject"} 1"#,
            r#"rule_decisions_total{rule="small",outcome="reject",mode="enforce"} 1"#,
            r#"hook_duration_seconds_bucket{le="+Inf"} 2"#,
            "records_dropped_total 0",
            "policy_stale 0",
            r#"gpus_configured{node="n1",type="a100"} 2"#,
            r#"gpus_detected{node="n1",type="a100"} 1"#,
            r#"gpus_idle{node="n1",type="h100"} 1"#,
            r#"gpus_idle{node="n2",type="h100"} 0"#,
        ],
    );
    let unprivileged = lab.user("bob").gresgate("metrics --json").succeeds().says("left out").json();
    assert_eq!(
        unprivileged[0]["samples"][0],
        serde_json::json!({"name": "gresgate_status_up", "labels": {}, "value": 0.0})
    );

    lab.write("gresgate.toml", "broken");
    wait_samples(&lab, &["policy_stale 1"]);
    lab.kill_controller();
    lab.root()
        .gresgate("metrics")
        .succeeds()
        .says("gresgate_controller_up 0")
        .says("gresgate_policy_stale 1");
}

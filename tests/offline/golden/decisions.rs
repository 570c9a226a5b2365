//! Decides again each request that the released plugin recorded.

use gresgate::cluster::Cluster;
use gresgate::policy::{self, Policy};
use gresgate::record::decision::{Judged, Record};
use serde_json::Value;

use super::files::{self, Compared, Session};

macro_rules! sessions {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(&stringify!($name).replace('_', "-"));
        }
    )*};
}

sessions!(cpus_from_gpus fit_partitions gpu_required house_rules path_to_account reference route_and_licence);
sessions!(presets reads rewrites);

fn check(name: &str) {
    let session = Session::read(name);
    let policy = Policy::parse(name, session.policy.as_bytes()).unwrap();
    let (mut cluster, mut compared) = (None, Vec::new());
    for (line, case) in session.cases.iter().enumerate().skip(1) {
        for (component, released) in case["records"].as_array().unwrap().iter().enumerate() {
            let mut record: Record = serde_json::from_value(released.clone()).unwrap();
            cluster = record.cluster.take().or(cluster);
            compared.push(Compared {
                case: format!("{}+{component}", line + 1),
                sent: files::command(case),
                released: files::decision(released),
                today: files::decision(&decide_again(&policy, cluster.as_deref(), record)),
            });
        }
    }
    assert!(compared.len() > 100);
    files::assert_as_released(name, &compared);
}

/// The record that this build writes for the same request.
fn decide_again(policy: &Policy, cluster: Option<&Cluster>, record: Record) -> Value {
    let submission = record.submission();
    let again = Record::from(Judged {
        time: record.time,
        sender: record.sender.unwrap_or(record.job.uid),
        decision: policy::decide(policy, cluster, &submission, &record.owner),
        submission,
        owner: record.owner,
        policy,
        cluster: cluster.zip(record.cluster_id.as_deref()),
    });
    serde_json::to_value(again).unwrap()
}

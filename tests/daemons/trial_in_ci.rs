//! What `gresgate test` offers to a policy that is kept in git.

use crate::support::{Lab, Ran, project_file};

const POLICY: &str = r#"version = 1
test_cluster = "site.conf"
test_clusters.south = "south.conf"

[[rule]]
name = "short-sessions"
when = 'job.interactive && job.time_limit > "4:00:00"'
deny = "a <session> may last 4 hours"

[[rule]]
name = "south"
when = 'cluster.name == "south" && job.partition == "only-south" && now.weekday == "Sun"'
deny = "closed"

[[test]]
srun = "-t 5:00:00"
expect = "reject"

[[test]]
salloc = "-t 5:00:00"
expect = "reject"

[[test]]
srun = "-t 1:00:00 --pty bash"
update = "Nice=5"
expect = "accept"
fields = { interactive = true, held = false, nice = 5 }

[[test]]
sbatch = "-t 5:00:00 -p gpu --gpus=a100:1"
expect = "accept"

[[test]]
cluster = "south"
time = 2027-01-03T10:00:00
sbatch = ""
expect = "reject"
"#;

fn test(policy: &str, options: &str) -> (Ran, Lab) {
    let lab = Lab::builder().create();
    lab.write("work/site.conf", &project_file("examples/clusters/manual.conf"));
    lab.write("work/south.conf", "NodeName=s1\nPartitionName=only-south Nodes=s1 Default=YES");
    lab.write("work/policy.toml", policy);
    (lab.user("alice").gresgate(&format!("test {options} policy.toml")), lab)
}

#[test]
fn cases_of_each_client_and_cluster_pass_strictly() {
    test(POLICY, "--strict").0.succeeds().says("5 passed");
}

#[test]
fn strict_fails_on_what_no_case_would_notice() {
    let lax = POLICY.replace("a100", "a10O")
        + "[[rule]]\nname = 'idle'\nwhen = 'job.partition == \"gpu2\"'\ndeny = 'no'";
    test(&lax, "").0.succeeds();
    test(&lax, "--strict")
        .0
        .exits(1)
        .says("no test fires the rule idle")
        .says("GPU type `a10O`")
        .says("partition `gpu2`");
}

#[test]
fn junit_has_each_case_with_its_text_escaped() {
    let (ran, lab) =
        test(&POLICY.replacen("\"reject\"", "\"accept\"\nname = \"a & \\u001b\"", 1), "--junit out.xml");
    ran.exits(1);
    let xml = lab.read("work/out.xml");
    assert!(xml.contains(r#"tests="5" failures="1""#) && xml.matches("<testcase ").count() == 5, "{xml}");
    assert!(xml.contains("a &amp; ") && xml.contains("&lt;session&gt;") && !xml.contains('\u{1b}'), "{xml}");
}

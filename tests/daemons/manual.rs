//! The policies in the manual pass their own tests.

use crate::support::{Lab, project_file};

fn blocks(page: &str) -> Vec<String> {
    let text = project_file(page);
    text.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap().to_owned()).collect()
}

#[track_caller]
fn passes(policies: &[String]) {
    let lab = Lab::builder().create();
    lab.write("work/site.conf", &project_file("examples/clusters/manual.conf"));
    assert!(!policies.is_empty());
    for policy in policies {
        lab.write("work/policy.toml", policy);
        let report = lab.user("alice").gresgate("test --json --conf site.conf policy.toml").succeeds().json();
        assert_eq!(report["passed"], policy.matches("[[test]]").count(), "{policy}");
        assert_ne!(report["passed"], 0, "{policy}");
    }
}

#[test]
fn the_readme() {
    passes(&blocks("README.md"));
}

#[test]
fn the_tutorial_as_one_policy() {
    passes(&[blocks("docs/policy.md").join("\n")]);
}

#[test]
fn each_example_of_the_reference() {
    let policies: Vec<_> =
        blocks("docs/policy-reference.md").iter().map(|block| format!("version = 1\n{block}")).collect();
    passes(&policies);
}

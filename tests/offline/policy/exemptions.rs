//! `[[exempt]]`, and the clock that ends one.

use gresgate::job::{Moment, Submission};
use gresgate::policy::{Outcome, Policy, decide};
use serde_json::json;

use super::{User, cluster, evaluate, judge, policy, submit};

const RULES: &str = "
[[rule]]
name = 'small'
when = 'job.nodes > 2'
deny = 'too large'
[[rule]]
name = 'short'
clamp.time_limit.max = '1:00:00'
";

/// In a zone that is two hours ahead of UTC.
fn at(time: &str, submission: Submission) -> Submission {
    Submission { now: Moment { time: time.parse().unwrap(), utc_offset: 7200 }, ..submission }
}

fn exempting(keys: &str) -> Policy {
    policy(&format!("tables.vip = ['alice']\n{RULES}\n[[exempt]]\nreason = 'a deadline'\n{keys}"))
}

#[test]
fn it_covers_those_whom_it_names_and_nobody_else() {
    let large = submit(json!({ "min_nodes": 3, "time_limit": { "minutes": 5 } }));
    for (who, is_covered) in [
        ("users = 'alice'", true),
        ("users = '{tables.vip}'", true),
        ("groups = ['other', 'staff']", true),
        ("accounts = 'Home'", true),
        ("users = ['bob', 'staff']", false),
        ("groups = 'home'", false),
        ("accounts = 'alice'", false),
    ] {
        let decision = judge(&exempting(&format!("rules = 'small'\n{who}")), &large);
        assert_eq!(decision.outcome == Outcome::Accept, is_covered, "{who}");
        assert_eq!(decision.waivers.iter().any(|waiver| waiver.reason == "a deadline"), is_covered, "{who}");
    }
    assert_ne!(judge(&exempting("rules = 'short'\nusers = 'alice'"), &large).outcome, Outcome::Accept);
}

#[test]
fn only_a_rule_that_would_have_had_an_effect_is_waived() {
    let policy = exempting("rules = ['small', 'short']\nusers = 'alice'");
    let waived = |minutes: u32| {
        let decision = judge(&policy, &submit(json!({ "time_limit": { "minutes": minutes } })));
        assert!(decision.rewritten.is_none() && decision.fired.is_empty());
        Vec::from_iter(decision.waivers.into_iter().map(|waiver| waiver.rule))
    };
    assert_eq!((waived(60), waived(61)), (vec![], vec!["short".into()]));
}

#[test]
fn it_ends_by_itself_on_the_controllers_clock() {
    for (until, last, first_without) in [
        ("2027-03-31", "2027-03-31T21:59:59Z", "2027-03-31T22:00:00Z"),
        ("'2027-03-31'", "2027-03-31T21:59:59Z", "2027-03-31T22:00:00Z"),
        ("2027-03-31T12:00:00", "2027-03-31T09:59:59Z", "2027-03-31T10:00:00Z"),
        ("2027-03-31T12:00:00Z", "2027-03-31T11:59:59Z", "2027-03-31T12:00:00Z"),
    ] {
        let policy = exempting(&format!("rules = 'small'\nusers = 'alice'\nuntil = {until}"));
        let passes =
            |time| judge(&policy, &at(time, submit(json!({ "min_nodes": 3 })))).outcome == Outcome::Accept;
        assert!(passes(last) && !passes(first_without), "{until}");
    }
}

#[test]
fn a_user_who_is_not_yet_known_waits_only_if_the_rule_holds() {
    let policy = exempting("rules = 'small'\nusers = 'alice'");
    let outcome = |nodes: u32| {
        decide(&policy, Some(&cluster()), &submit(json!({ "min_nodes": nodes })), &User(None)).outcome
    };
    assert_eq!([outcome(2), outcome(3)], [Outcome::Accept, Outcome::Retry]);
}

#[test]
fn the_builtin_rule_can_be_waived_or_off() {
    let passes = |policy: Policy| {
        judge(&policy, &submit(json!({ "min_nodes": 2, "tasks": 1 }))).outcome == Outcome::Accept
    };
    assert!(passes(exempting("rules = 'nodes-over-tasks'\nusers = 'alice'")));
    assert!(!passes(exempting("rules = 'nodes-over-tasks'\nusers = 'bob'")));
    assert!(passes(policy("nodes_over_tasks = 'off'")));
}

#[test]
fn a_mistake_in_one_is_named() {
    for (keys, error) in [
        ("rules = 'smal'\nusers = 'a'\nreason = 'r'", "did you mean `small`"),
        ("rules = 'small'\nreason = 'r'", "has no `users` or `groups` or `accounts`"),
        ("rules = 'small'\nusers = 'a'", "has no `reason`"),
        ("rules = 'small'\nusers = '{user.name}'\nreason = 'r'", "the same for every job"),
        ("rules = 'small'\nusers = 'a'\nreason = 'r'\nuntil = '31.3.2027'", "expected a date"),
    ] {
        let errors =
            Policy::parse("p", format!("version = 1\n{RULES}[[exempt]]\n{keys}").as_bytes()).unwrap_err();
        assert!(errors.to_string().contains(error), "{errors}");
    }
}

#[test]
fn a_rule_reads_the_local_time_unless_the_policy_has_its_own_now() {
    let late = at("2027-02-28T23:30:00Z", submit(json!({})));
    let parts =
        "[now.date, now.weekday, string(now.month), string(now.day), string(now.hour), string(now.minute)]";
    assert_eq!(evaluate(parts, &late).unwrap(), "2027-03-01,Mon,3,1,1,30");
    assert_eq!(
        judge(&policy("let.now = 5\n[[rule]]\nname = 'r'\nwarn = '{now}'"), &late).message,
        "gresgate: 5 (rule r)"
    );
}

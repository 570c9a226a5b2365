//! A policy's `[[test]]` cases.

use super::document::{Item, allow_only, choice, get, one_or_many, read, string};
use super::faults::{Fault, Findings, line_of};

#[derive(Clone, Debug)]
pub struct Test {
    pub name: Option<String>,
    /// The line of its `[[test]]`.
    pub line: usize,
    /// sbatch's arguments, already split.
    pub sbatch: Vec<String>,
    pub user: Option<String>,
    /// The primary group first.
    pub groups: Vec<String>,
    /// `scontrol update`'s arguments. If there are any, the expectations are about the update.
    pub update: Vec<String>,
    pub expect: Expect,
    /// Rules that must fire.
    pub rules: Vec<String>,
    /// Text that the user's message must hold.
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Accept,
    Reject,
}

pub(super) const KEYS: [&str; 9] =
    ["name", "sbatch", "user", "groups", "update", "expect", "rule", "message", "fields"];
pub(super) const EXPECT: [(&str, Expect); 2] = [("accept", Expect::Accept), ("reject", Expect::Reject)];

impl Test {
    pub(super) fn read(table: &Item, text: &str, findings: &mut Findings) -> Option<Self> {
        allow_only(table, &KEYS, findings);
        for (key, example) in [("sbatch", "\"--gpus=1\""), ("expect", "\"accept\" or \"reject\"")] {
            if get(table, key).is_none() {
                let fault = Fault::new(table.span(), format!("this test has no `{key}`"));
                findings.note(fault.help(format!("add: {key} = {example}")));
            }
        }
        let owned = |item: &Item| string(item).map(String::from);
        let list = |item: &Item| one_or_many(item).iter().map(owned).collect();
        Some(Self {
            name: read(table, "name", findings, owned),
            line: line_of(text, table.span().start),
            sbatch: read(table, "sbatch", findings, arguments).unwrap_or_default(),
            user: read(table, "user", findings, owned),
            groups: read(table, "groups", findings, list).unwrap_or_default(),
            update: read(table, "update", findings, arguments).unwrap_or_default(),
            rules: read(table, "rule", findings, list).unwrap_or_default(),
            message: read(table, "message", findings, owned),
            expect: read(table, "expect", findings, |item| choice(item, &EXPECT))?,
        })
    }
}

fn arguments(item: &Item) -> Result<Vec<String>, Fault> {
    shlex::split(string(item)?)
        .ok_or_else(|| Fault::new(item.span(), "a quote in these arguments is not closed"))
}

//! A `[[rule]]`, checked and compiled.

use super::compile::Watch;
use super::decision::Code;
use super::eval::Id;
use super::facts::Scope;
use super::rewrite::Rewrite;

pub const EVENTS: [(&str, On); 2] = [("submit", On::Submit), ("update", On::Update)];

#[derive(Debug)]
pub struct Rule {
    /// Its place among the policy's names. The rules of one preset share theirs.
    pub name: u16,
    pub on: Option<On>,
    pub audit: bool,
    pub when: Id,
    /// The condition reads what slurmctld no longer has when the job starts.
    pub reads_lost_facts: bool,
    /// `None` for a rule that does not refuse.
    pub denies: Option<Code>,
    pub rewrites: Vec<Rewrite>,
    pub message: Option<Id>,
    pub help: Option<Id>,
    /// What it costs to judge one more partition.
    pub steps: usize,
    pub watches: Vec<Watch>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum On {
    Submit,
    Update,
}

impl Rule {
    /// Whatever its condition says, its rewrites have nothing to do.
    pub fn is_needless(&self, scope: &Scope) -> bool {
        self.rewrites.iter().all(|rewrite| rewrite.is_needless(scope, &[]))
    }
}

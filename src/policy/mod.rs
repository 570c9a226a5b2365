//! The site's policy: loading, checking and evaluating it.

// Each of these imports only from those before it, and `Policy` from here.

mod decision;
mod faults;

mod document;
mod settings;
mod value;

mod facts;

mod eval;

mod compile;

mod preset;
mod rewrite;

mod rule;

mod explain;

mod case;
mod pass;

mod judge;
mod load;
mod schema;

use std::path::PathBuf;

pub use case::{Expect, Mismatch, Test};
pub use compile::Mentions;
pub use decision::{Code, Decision, Fired, Outcome, Verdict};
pub use explain::{Change, Step};
pub use faults::{Faults, Located};
pub use judge::{decide, explain};
pub use schema::{schema, vocabulary};
pub use settings::{Mode, NodesOverTasks, OnError, Records, Settings};
pub(crate) use value::units::{show_memory, show_time};

use crate::cluster::Text;

/// The bytes of the largest policy.
pub const MAX_BYTES: usize = 1 << 20;

/// The name of the rule that nodes may not exceed tasks.
pub const BUILTIN_RULE: &str = "nodes-over-tasks";

#[derive(Debug)]
pub struct Policy {
    pub settings: Settings,
    pub tests: Vec<Test>,
    /// The cluster that the tests are written for, relative to the policy's file.
    pub test_cluster: Option<PathBuf>,
    digest: String,
    names: Vec<Text>,
    program: eval::Program,
    /// The rules that rewrite, and then those that refuse or warn, each in the file's order.
    rules: Vec<rule::Rule>,
    /// How many of them rewrite.
    rewriting: usize,
    /// Some rule is in audit mode.
    audits: bool,
    enforces: bool,
    needs_identity: bool,
    mentions: Mentions,
}

impl Policy {
    /// The policy of a site that has none: the built-in rule alone.
    pub fn builtin() -> Self {
        Self {
            settings: Settings::default(),
            tests: vec![],
            test_cluster: None,
            digest: "builtin".into(),
            names: vec![BUILTIN_RULE.into()],
            program: eval::Program::default(),
            rules: vec![],
            rewriting: 0,
            enforces: false,
            audits: false,
            needs_identity: false,
            mentions: Mentions::default(),
        }
    }

    /// The same policy with nothing in audit mode.
    pub fn enforced(mut self) -> Self {
        self.settings.mode = Mode::Enforce;
        self.rules.iter_mut().for_each(|rule| rule.audit = false);
        self.with_audit_noted()
    }

    fn with_audit_noted(self) -> Self {
        let any = |audit| self.rules.iter().any(|rule| rule.audit == audit);
        Self { audits: self.settings.mode == Mode::Audit || any(true), enforces: any(false), ..self }
    }

    /// The rules that rewrite, and those that refuse or warn.
    fn phases(&self) -> (&[rule::Rule], &[rule::Rule]) {
        self.rules.split_at(self.rewriting)
    }

    /// Some rule of the site's is not in audit mode.
    pub fn enforces_site_rules(&self) -> bool {
        self.enforces
    }

    /// Tells this policy's text from any other's.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The built-in rule, then the site's in the file's order.
    pub fn rule_names(&self) -> &[Text] {
        &self.names
    }

    /// Some rule reads the user's name or groups.
    pub fn needs_identity(&self) -> bool {
        self.needs_identity
    }

    pub fn mentions(&self) -> &Mentions {
        &self.mentions
    }
}

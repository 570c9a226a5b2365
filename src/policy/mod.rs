//! The site's policy: loading, checking and evaluating it.

mod case;
mod decision;
mod document;
mod faults;
mod settings;

pub use case::{Expect, Test};
pub use decision::{Code, Decision, Fired, Outcome, Verdict};
pub use faults::{Faults, Located};
pub use settings::{Mode, NodesOverTasks, OnError, Records, Settings};
use sha2::{Digest, Sha256};

use crate::cluster::{Cluster, Text};
use crate::job::{Owner, Submission};

/// The size of the largest policy.
pub const MAX_BYTES: usize = 1 << 20;

/// The name of the rule that nodes may not exceed tasks.
pub const BUILTIN_RULE: &str = "nodes-over-tasks";

#[derive(Debug)]
pub struct Policy {
    pub settings: Settings,
    pub tests: Vec<Test>,
    digest: String,
    names: Vec<Text>,
}

impl Policy {
    /// The policy of a site that has none: the built-in rule alone.
    pub fn builtin() -> Self {
        Self {
            settings: Settings::default(),
            tests: vec![],
            digest: "builtin".into(),
            names: vec![BUILTIN_RULE.into()],
        }
    }

    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Faults> {
        let mut findings = faults::Findings::default();
        let mut policy = Self::builtin();
        policy.digest = Sha256::digest(bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let text = findings.keep(document::decode(bytes));
        if let Some((text, root)) =
            text.as_ref().and_then(|text| Some((text, document::parse(text, &mut findings)?)))
        {
            policy.settings = Settings::read(&root, &mut findings);
            let tests = document::read(&root, "test", &mut findings, |item| document::sections(item, "test"));
            policy.tests =
                tests.unwrap_or_default().iter().filter_map(|t| Test::read(t, text, &mut findings)).collect();
        }
        findings.finish(file, &text.unwrap_or_default()).map(|()| policy)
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
        false
    }
}

pub fn decide(_: &Policy, _: Option<&Cluster>, _: &Submission, _: &dyn Owner) -> Decision {
    Decision::default()
}

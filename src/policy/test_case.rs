//! A policy's `[[test]]` cases.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

use super::compile::{Compiler, Typed};
use super::diagnostics::Diagnostic;
use super::document::{Entry, Item, allow_only, choice, date_text, entries, get, one_or_many, read, string};
use super::eval::{Evaluator, Id, Program};
use super::explain::shown;
use super::facts::{Inputs, Scope};
use super::names;
use crate::cluster::Text;
use crate::job::{QosLimits, ReservationInfo};

#[derive(Clone, Debug)]
pub struct Test {
    pub name: Option<String>,
    /// The place of its `[[test]]`.
    pub file: String,
    pub line: usize,
    pub client: Client,
    /// Already split.
    pub arguments: Vec<String>,
    pub script: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub cluster: Option<String>,
    /// What the controller's clock shows.
    pub time: Option<DateTime>,
    /// The user's further accounts, and further QOS.
    pub accounts: Vec<Text>,
    pub assoc_qos: Vec<Text>,
    /// Those of the job's QOS.
    pub qos_limits: QosLimits,
    pub reservations: Vec<ReservationInfo>,
    pub user: Option<String>,
    /// The primary group first.
    pub groups: Vec<String>,
    /// The user's default account.
    pub account: Option<String>,
    /// The user's default QOS.
    pub qos: Option<String>,
    /// `scontrol update`'s arguments. If there are any, the expectations are about the update.
    pub update: Vec<String>,
    pub expect: Expect,
    /// Rules that must fire.
    pub rules: Vec<String>,
    /// Text that the user's message must hold.
    pub message: Option<String>,
    fields: Vec<FieldCheck>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Accept,
    Reject,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Client {
    #[default]
    Sbatch,
    Srun,
    Salloc,
}

impl Client {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sbatch => "sbatch",
            Self::Srun => "srun",
            Self::Salloc => "salloc",
        }
    }
}

#[rustfmt::skip]
const KEYS: [&str; 21] = [
    "name", "sbatch", "srun", "salloc", "script", "environment", "cluster", "time", "user", "groups", "account",
    "accounts", "qos", "assoc_qos", "qos_limits", "reservations", "update", "expect", "rule", "message", "fields",
];
pub(super) const EXPECT: [(&str, Expect); 2] = [("accept", Expect::Accept), ("reject", Expect::Reject)];

impl Test {
    pub(super) fn read(
        table: &Item,
        (file, line): (&str, usize),
        rules: &[Text],
        compiler: &mut Compiler,
    ) -> Option<Self> {
        let mut fields = vec![];
        if let Some(item) = get(table, "fields") {
            FieldCheck::read_all("job", item, compiler, &mut fields);
        }
        let errors = &mut compiler.errors;
        allow_only(table, &KEYS, errors);
        let clients = [Client::Sbatch, Client::Srun, Client::Salloc].into_iter();
        let mut clients = clients.filter_map(|client| Some((client, get(table, client.name())?)));
        let client = clients.next().map(|found| found.0).unwrap_or_default();
        let script = get(table, "script").filter(|_| client != Client::Sbatch);
        if let Some(item) = clients.next().map(|found| found.1).or(script) {
            errors.note(Diagnostic::new(item.span(), format!("this does not go with `{}`", client.name())));
        }
        for (key, example) in [(client.name(), "\"--gpus=1\""), ("expect", "\"accept\" or \"reject\"")] {
            if get(table, key).is_none() {
                let error = Diagnostic::new(table.span(), format!("this test has no `{key}`"));
                errors.note(error.help(format!("add: {key} = {example}")));
            }
        }
        let owned = |item: &Item| string(item).map(String::from);
        let rule = |item: &Item| match string(item)? {
            name if rules.iter().any(|rule| rule == name) => Ok(name.into()),
            name => Err(Diagnostic::unknown(item.span(), "rule", name, rules.iter().map(Text::as_str))),
        };
        Some(Self {
            name: read(table, "name", errors, owned),
            line,
            file: file.into(),
            client,
            arguments: read(table, client.name(), errors, arguments).unwrap_or_default(),
            script: read(table, "script", errors, owned),
            environment: read(table, "environment", errors, deserialize).unwrap_or_default(),
            cluster: read(table, "cluster", errors, owned),
            time: read(table, "time", errors, time),
            accounts: read(table, "accounts", errors, lower_case).unwrap_or_default(),
            assoc_qos: read(table, "assoc_qos", errors, lower_case).unwrap_or_default(),
            qos_limits: read(table, "qos_limits", errors, deserialize).unwrap_or_default(),
            reservations: read(table, "reservations", errors, deserialize).unwrap_or_default(),
            user: read(table, "user", errors, owned),
            groups: read(table, "groups", errors, |item| one_or_many(item).iter().map(owned).collect())
                .unwrap_or_default(),
            account: read(table, "account", errors, owned),
            qos: read(table, "qos", errors, owned),
            update: read(table, "update", errors, arguments).unwrap_or_default(),
            rules: read(table, "rule", errors, |item| one_or_many(item).iter().map(rule).collect())
                .unwrap_or_default(),
            message: read(table, "message", errors, owned),
            fields,
            expect: read(table, "expect", errors, |item| choice(item, &EXPECT))?,
        })
    }
}

fn deserialize<T: DeserializeOwned>(item: &Item) -> Result<T, Diagnostic> {
    T::deserialize(item.clone().into_deserializer())
        .map_err(|error| Diagnostic::new(error.span().unwrap_or(item.span()), error.message()))
}

fn lower_case(item: &Item) -> Result<Vec<Text>, Diagnostic> {
    one_or_many(item).iter().map(|item| Ok(string(item)?.to_ascii_lowercase().into())).collect()
}

fn time(item: &Item) -> Result<DateTime, Diagnostic> {
    date_text(item).parse().map_err(|_| {
        Diagnostic::new(item.span(), "expected a local date and time")
            .help("write it as in time = 2027-03-01T14:00:00")
    })
}

fn arguments(item: &Item) -> Result<Vec<String>, Diagnostic> {
    shlex::split(string(item)?)
        .ok_or_else(|| Diagnostic::new(item.span(), "a quote in these arguments is not closed"))
}

/// A field that a test expects the final job to have.
#[derive(Clone, Debug)]
struct FieldCheck {
    path: String,
    holds: Id,
    expected: Typed,
    actual: Typed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mismatch {
    pub field: String,
    pub expected: String,
    pub actual: String,
}

impl FieldCheck {
    fn read_all(group: &str, table: &Item, compiler: &mut Compiler, checks: &mut Vec<Self>) {
        for entry in compiler.errors.keep(entries(table)).unwrap_or_default() {
            let (by_type, is_table) = (group.ends_with(".by_type"), entry.item.get_ref().is_table());
            let known = names::children(group);
            if !known.is_empty() && !by_type && !known.contains(&entry.key) {
                compiler.errors.note(Diagnostic::unknown(entry.span, "field", entry.key, known));
                continue;
            }
            let mut path =
                if by_type { format!("{group}[{:?}]", entry.key) } else { format!("{group}.{}", entry.key) };
            if by_type || !names::children(&path).is_empty() {
                if is_table {
                    Self::read_all(&path, entry.item, compiler, checks);
                    continue;
                }
                path += ".asked";
            }
            checks.extend(Self::read(path, &entry, compiler));
        }
    }

    fn read(path: String, entry: &Entry, compiler: &mut Compiler) -> Option<Self> {
        let actual = compiler.generated(&path, entry.span.clone())?;
        let expected = compiler.value(entry.item, &actual.ty)?;
        let [left, right] = [&actual, &expected].map(|value| compiler.in_any_order(value));
        let holds = compiler.equal(left, right, entry.item.span())?.id;
        Some(Self { path: path.trim_start_matches("job.").into(), holds, expected, actual })
    }
}

impl Test {
    pub(super) fn mismatches(&self, program: &Program, inputs: Inputs) -> Vec<Mismatch> {
        let (counts, context) = Default::default();
        let scope = Scope::new(inputs, &inputs.submission.job, &counts, &context);
        let evaluator = Evaluator::new(program, &scope);
        let mismatch = |check: &FieldCheck| Mismatch {
            field: check.path.clone(),
            expected: shown(evaluator.value(check.expected.id), &check.expected.ty),
            actual: shown(evaluator.value(check.actual.id), &check.actual.ty),
        };
        self.fields.iter().filter(|check| evaluator.test(check.holds) != Ok(true)).map(mismatch).collect()
    }
}

//! Reads the recorded sessions of `tests/golden`, and compares today's results with them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::{env, fs};

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The leaves of a JSON value by their paths, such as `job.gpus.max`.
pub type Leaves = BTreeMap<String, Value>;

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name)
}

/// What users sent to a slurmctld under one policy, and what came of it.
pub struct Session {
    pub policy: String,
    pub cases: Vec<Value>,
}

impl Session {
    pub fn read(name: &str) -> Self {
        let file = fs::File::open(path(&format!("decisions/{name}.jsonl.gz"))).unwrap();
        let lines = BufReader::new(GzDecoder::new(file)).lines();
        let cases = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
        Self { policy: fs::read_to_string(path(&format!("decisions/{name}.toml"))).unwrap(), cases }
    }
}

pub fn command(case: &Value) -> String {
    format!("{}$ {}", case["user"].as_str().unwrap(), case["sent"].as_str().unwrap())
}

/// All of a decision's record but its time and the wording of its message.
pub fn decision(record: &Value) -> Leaves {
    let mut record = record.clone();
    let fields = record.as_object_mut().unwrap();
    fields.retain(|key, _| !["time", "cluster", "cluster_id"].contains(&key.as_str()));
    fields.entry("message").and_modify(|message| *message = true.into());
    for set in ["/changed", "/update/sets", "/job/defaulted", "/rewritten/defaulted", "/update/old/defaulted"]
    {
        if let Some(Value::Array(names)) = record.pointer_mut(set) {
            names.sort_by_key(ToString::to_string);
        }
    }
    leaves(&record)
}

pub fn leaves(value: &Value) -> Leaves {
    let Value::Object(fields) = value else { return [(String::new(), value.clone())].into() };
    let join = |key: &str, rest: String| if rest.is_empty() { key.into() } else { format!("{key}.{rest}") };
    let below = |(key, value)| leaves(value).into_iter().map(move |(rest, leaf)| (join(key, rest), leaf));
    fields.iter().map(|(key, value)| (key.as_str(), value)).flat_map(below).collect()
}

pub struct Compared {
    /// Tells the case from all others of its session.
    pub case: String,
    /// What the user typed.
    pub sent: String,
    pub released: Leaves,
    pub today: Leaves,
}

/// A reviewed departure from what the released plugin did.
#[derive(Serialize, Deserialize, PartialEq)]
struct Correction {
    case: String,
    sent: String,
    /// For each field, the released value and the right one.
    fields: BTreeMap<String, [Value; 2]>,
}

/// Fails on any difference that `corrections/NAME.jsonl` does not list. A field that the released
/// plugin never wrote is an addition, and passes.
pub fn assert_as_released(name: &str, cases: &[Compared]) {
    let released: BTreeSet<_> = cases.iter().flat_map(|case| case.released.keys()).collect();
    let found: Vec<_> = cases.iter().filter_map(|case| case.difference(&released)).collect();
    let file = path(&format!("corrections/{name}.jsonl"));
    if env::var_os("GRESGATE_ACCEPT").is_some() && (file.exists() || !found.is_empty()) {
        let lines: String = found.iter().map(|found| serde_json::to_string(found).unwrap() + "\n").collect();
        fs::create_dir_all(path("corrections")).unwrap();
        fs::write(&file, lines).unwrap();
    }
    let accepted = fs::read_to_string(&file).unwrap_or_default();
    let accepted: Vec<Correction> =
        accepted.lines().map(|line| serde_json::from_str(line).unwrap()).collect();

    let new = found.iter().filter(|found| !accepted.contains(found)).map(|found| found.show("differs"));
    let undone = accepted.iter().filter(|accepted| found.iter().all(|found| found.case != accepted.case));
    let report: Vec<_> = new.chain(undone.map(|undone| undone.show("has lost its correction"))).collect();
    assert!(
        report.is_empty(),
        "{name}: {} of {} cases changed (released -> today). The first are:\n\n{}\n\
         To accept a correction, see tests/golden/README.md.",
        report.len(),
        cases.len(),
        report[..report.len().min(12)].join("\n")
    );
}

impl Compared {
    fn difference(&self, released: &BTreeSet<&String>) -> Option<Correction> {
        let values = |field| [&self.released, &self.today].map(|side| side.get(field).cloned().into());
        let fields = released.iter().map(|&field| (field.clone(), values(field)));
        let fields: BTreeMap<_, _> =
            fields.filter(|(_, [old, new])| old != new).map(|(field, pair)| (field, shorten(pair))).collect();
        (!fields.is_empty()).then(|| Correction { case: self.case.clone(), sent: self.sent.clone(), fields })
    }
}

/// Of two long texts with as many words, only the words that differ.
fn shorten(pair: [Value; 2]) -> [Value; 2] {
    let [old, new] =
        pair.each_ref().map(|value| value.as_str().unwrap_or_default().split(' ').collect::<Vec<_>>());
    if old.len() < 20 || old.len() != new.len() {
        return pair;
    }
    let (old, new): (Vec<_>, Vec<_>) = old.into_iter().zip(new).filter(|(old, new)| old != new).unzip();
    [old, new].map(|words| words.join(" ").into())
}

impl Correction {
    fn show(&self, how: &str) -> String {
        let fields = self.fields.iter().map(|(field, [old, new])| format!("    {field}: {old} -> {new}\n"));
        format!("case {} {how}: {}\n{}", self.case, self.sent, fields.collect::<String>())
    }
}

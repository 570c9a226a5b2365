//! A job as `scontrol show job` prints it, with each list in one spelling and the totals worked out.
//!
//! It counts without `gresgate::job`, which is under test.

use std::collections::{BTreeMap, BTreeSet};

use gresgate::gres;
use gresgate::hostlist::HostList;
use serde_json::{Value, json};

use crate::support::Lab;

#[derive(Debug, PartialEq)]
pub struct Shown(BTreeMap<String, String>);

type Counts = BTreeMap<String, u64>;

impl Shown {
    /// One for each component.
    pub fn of(lab: &Lab, job: u32) -> Vec<Self> {
        let text = lab.root().run(&format!("scontrol --oneliner show job {job}")).succeeds().stdout;
        let component = |line: &str| {
            let pairs = line.split_whitespace().filter_map(|word| word.split_once('='));
            let set =
                pairs.filter(|&(key, value)| !["", "(null)"].contains(&value) && key != "LastSchedEval");
            Self(set.map(|(key, value)| (key.into(), value.into())).collect())
        };
        let mut components: Vec<_> =
            text.lines().filter(|line| line.starts_with("JobId=")).map(component).collect();
        components.sort_by_key(|component| component.number("JobId"));
        components
    }

    pub fn field(&self, name: &str) -> Value {
        let listed =
            |counts: Counts| sorted(counts.into_iter().map(|(name, count)| format!("{name}:{count}")));
        match name {
            "Licenses" | "TresPerJob" | "TresPerNode" | "TresPerSocket" | "TresPerTask" => {
                listed(self.counts(name))
            }
            "Partition" => sorted(self.text(name).split(',').map(String::from)),
            "ExcNodeList" => sorted(HostList::parse(self.text(name)).iter().flat_map(HostList::iter)),
            "gpus" => listed(self.gpus()),
            "nodes" => json!(self.nodes()),
            "cpus" => json!(self.cpus()),
            "mem_mb" => json!(self.memory()),
            "exclusive" => {
                json!(self.0.get("Exclusive").map_or(self.text("OverSubscribe") == "NO", |it| it == "NODE"))
            }
            _ => json!(self.0.get(name)),
        }
    }

    fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    /// The first number of a field, with sizes in MB; `None` for 0.
    fn number(&self, key: &str) -> Option<u64> {
        let text = self.text(key);
        let (digits, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let scale = match unit {
            "G" => 1024.0,
            "T" => 1024.0 * 1024.0,
            _ => 1.0,
        };
        Some((digits.parse::<f64>().ok()? * scale).round() as u64).filter(|&number| number > 0)
    }

    fn counts(&self, key: &str) -> Counts {
        let items = gres::items(self.text(key))
            .map(Result::unwrap)
            .filter(|item| item.count > 0 && item.name != "cpu");
        let mut counts = Counts::new();
        for item in items {
            let name = item.model.map_or_else(|| item.name.into(), |model| format!("{}:{model}", item.name));
            *counts.entry(name).or_default() += item.count;
        }
        counts
    }

    /// `NumNodes` can be a guess.
    fn nodes(&self) -> u64 {
        self.counts(if self.0.contains_key("ReqTRES") { "ReqTRES" } else { "TRES" })["node"]
    }

    fn tasks(&self) -> u64 {
        self.number("NumTasks").unwrap_or(self.nodes())
    }

    fn gpus(&self) -> Counts {
        let sockets = self.nodes() * self.number("Socks/Node").unwrap_or(1);
        let units = [("Job", 1), ("Node", self.nodes()), ("Socket", sockets), ("Task", self.tasks())];
        let scaled = |(unit, times): (&str, u64)| -> Counts {
            self.counts(&format!("TresPer{unit}"))
                .into_iter()
                .map(|(name, count)| (name, count * times))
                .collect()
        };
        let by_ratio =
            || self.number("NtasksPerTRES").map(|ratio| [("gpu".into(), self.tasks() / ratio)].into());
        units.into_iter().map(scaled).find(|counts| !counts.is_empty()).or_else(by_ratio).unwrap_or_default()
    }

    fn by_gpu(&self, key: &str) -> Option<u64> {
        let total = self.counts(key).values().sum::<u64>() * self.gpus().values().sum::<u64>();
        (total > 0).then_some(total)
    }

    fn cpus(&self) -> u64 {
        let times = |key, count: u64| self.number(key).unwrap_or(0) * count;
        let stated =
            times("NumCPUs", 1).max(times("CPUs/Task", self.tasks())).max(times("MinCPUsNode", self.nodes()));
        self.by_gpu("CpusPerTres").unwrap_or(stated)
    }

    fn memory(&self) -> u64 {
        let times = |key, count: u64| Some(self.number(key)? * count);
        let stated = times("MinMemoryNode", self.nodes()).or(times("MinMemoryCPU", self.cpus()));
        self.by_gpu("MemPerTres").or(stated).unwrap_or(0)
    }
}

fn sorted(items: impl Iterator<Item = String>) -> Value {
    json!(items.collect::<BTreeSet<_>>())
}

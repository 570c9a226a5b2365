//! Notices nodes that register, and changes in their GRES or in the inventory that they publish.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use crate::cluster::{Cluster, Text};
use crate::gres;
use crate::hostlist::{self, HostList};
use crate::record::grant::Published;
use crate::record::log::Version;
use crate::record::registration::{Event, News, Registration};
use crate::slurm::log;
use crate::slurm::query::{Node, Nodes};

/// When more nodes than this have the same news at once, they share a line in slurmctld's log.
const LINES_APART: usize = 32;

pub struct Registrations {
    seen: HashMap<Text, Seen>,
}

#[derive(Default)]
struct Seen {
    /// When the node's slurmd started; zero if it had not registered.
    started: i64,
    gres: Text,
    /// `gres` is from before this process, when only GPUs were kept.
    saved: bool,
    invalid: bool,
    /// What the node has published, as its line in the log.
    inventory: Option<String>,
}

impl Registrations {
    /// `saved` is the cluster before a restart or reconfigure, which is when most changes happen.
    pub fn new(saved: Option<&Cluster>) -> Self {
        let mut seen = HashMap::new();
        for shape in saved.iter().flat_map(|cluster| &cluster.shapes) {
            let gres = spell(shape.gpus.iter().map(|gpus| ("gpu", gpus.model.as_deref(), gpus.count.into())));
            for name in HostList::parse(&shape.nodes).iter().flat_map(HostList::iter) {
                seen.insert(name.into(), Seen { gres: gres.clone(), saved: true, ..Seen::default() });
            }
        }
        Self { seen }
    }

    /// Logs what has happened since the last call, and returns its records.
    pub fn follow(&mut self, nodes: &Nodes) -> Vec<Registration> {
        let records = self.compare(nodes);
        for ((line, fault), names) in lines(&records) {
            let log = if fault { log::error } else { log::info };
            if names.len() > LINES_APART {
                log(format!("nodes {} {line}", hostlist::fold(names)));
            } else {
                names.iter().for_each(|name| log(format!("node {name} {line}")));
            }
        }
        records
    }

    fn compare(&mut self, nodes: &Nodes) -> Vec<Registration> {
        let (time, before) = (Timestamp::now(), std::mem::take(&mut self.seen));
        let mut records = Vec::new();
        for node in &nodes.list {
            let (seen, news) = examine(node, before.get(&node.name));
            self.seen.insert(node.name.clone(), seen);
            records.extend(news.map(|news| Registration { v: Version, time, node: node.name.clone(), news }));
        }
        records
    }
}

fn examine(node: &Node, before: Option<&Seen>) -> (Seen, Option<News>) {
    let gres_where = |keep: fn(&gres::Item) -> bool| {
        spell(gres::items(&node.gres).flatten().filter(keep).map(|item| (item.name, item.model, item.count)))
    };
    let inventory = Published::from_extra(&node.extra).map(|published| published.report);
    let now = Seen {
        started: node.slurmd_start_time,
        invalid: node.state.is_invalid(),
        gres: gres_where(|_| true),
        saved: false,
        inventory: inventory.as_ref().map(ToString::to_string),
    };
    let differs = |before: &&Seen| match before.saved {
        true => before.gres != gres_where(|item| item.is_gpu()),
        false => before.gres != now.gres,
    };
    let was = before.filter(differs).map(|before| before.gres.clone());
    let news = now.event(before, was.is_some()).map(|event| News {
        event,
        gres: now.gres.clone(),
        was,
        invalid: now.invalid.then(|| node.reason.clone()),
        inventory,
    });
    (now, news)
}

impl Seen {
    fn event(&self, before: Option<&Self>, gres_changed: bool) -> Option<Event> {
        let registration = |seen: &Self| (seen.started, seen.invalid);
        if self.started != 0 && before.map(registration) != Some(registration(self)) {
            return Some(Event::Register);
        }
        let published = self.started != 0
            && self.inventory.is_some()
            && before.is_some_and(|before| before.inventory != self.inventory);
        if gres_changed { Some(Event::Gres) } else { published.then_some(Event::Inventory) }
    }
}

/// GRES in one order and without their sockets, which Slurm adds as a node registers.
fn spell<'a>(items: impl Iterator<Item = (&'a str, Option<&'a str>, u64)>) -> Text {
    let mut counts = BTreeMap::new();
    for (name, model, count) in items.filter(|&(.., count)| count > 0) {
        let total: &mut u64 = counts.entry((name, model)).or_default();
        *total = total.saturating_add(count);
    }
    let each = counts.into_iter().map(|((name, model), count)| match model {
        Some(model) => format!("{name}:{model}:{count}"),
        None => format!("{name}:{count}"),
    });
    Vec::from_iter(each).join(",").into()
}

/// The nodes that each line is about, and whether it is about a fault.
fn lines(records: &[Registration]) -> BTreeMap<(String, bool), Vec<&str>> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for Registration { node, news, .. } in records {
        lines.entry((news.to_string(), news.is_fault())).or_default().push(node.as_str());
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Gpus, Shape};

    fn news(registrations: &mut Registrations, started: i64, gres: &str) -> Vec<String> {
        let node =
            Node { name: "n1".into(), slurmd_start_time: started, gres: gres.into(), ..Node::default() };
        let records = registrations.compare(&Nodes { list: vec![node], hidden: vec![] });
        records.iter().map(|record| record.news.to_string()).collect()
    }

    #[test]
    fn each_registration_and_change_is_told_once() {
        let seen = &mut Registrations::new(None);
        assert!(news(seen, 0, "gpu:a100:2").is_empty());
        assert_eq!(news(seen, 5, "gpu:a100:1(S:0),gpu:a100:1(S:1)"), ["registered with GRES gpu:a100:2"]);
        assert!(news(seen, 5, "gpu:a100:2(S:0-1)").is_empty());
        assert_eq!(news(seen, 5, ""), ["changed GRES to none (was gpu:a100:2)"]);
        assert_eq!(news(seen, 9, "shard:4"), ["registered with GRES shard:4 (was none)"]);
    }

    #[test]
    fn a_change_across_a_restart_is_told() {
        let gpus = vec![Gpus { model: Some("a100".into()), count: 2, ..Gpus::default() }];
        let shapes = vec![Shape { nodes: "n[1-2]".into(), gpus, ..Shape::default() }];
        let restart = || Registrations::new(Some(&Cluster { shapes: shapes.clone(), ..Cluster::default() }));
        assert!(news(&mut restart(), 0, "shard:8,gpu:a100:2").is_empty());
        assert_eq!(news(&mut restart(), 0, "gpu:a100:1"), ["changed GRES to gpu:a100:1 (was gpu:a100:2)"]);
    }
}

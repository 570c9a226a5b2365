//! One Cluster as a change to another, about as long as it takes to describe what has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::cluster::{Cluster, Partition, Shape, Text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterChange {
    /// The id of the Cluster before.
    pub from: Text,
    /// The Cluster without any shapes, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    settings: Option<Cluster>,
    shapes: Vec<Shapes>,
    /// For each partition, the new positions of the shapes that have joined it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    joined: BTreeMap<Text, Vec<usize>>,
    /// Likewise those that have left it and are still in the Cluster.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    left: BTreeMap<Text, Vec<usize>>,
}

/// The next of the new shapes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shapes {
    /// The old ones from the first position up to the second.
    Keep(usize, usize),
    /// An old one with other nodes.
    Edit {
        shape: usize,
        count: u32,
        nodes: Vec<Items>,
    },
    Add(Shape),
}

/// The next of the items between the commas of a node list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Items {
    Keep(usize, usize),
    Add(String),
}

impl ClusterChange {
    /// `None` if `new` cannot be told in this way. `from` is the id of `old`.
    pub fn between(from: &str, old: &Cluster, new: &Cluster) -> Option<Self> {
        let mut change = Self {
            from: from.into(),
            settings: Some(settings(new)).filter(|new| *new != settings(old)),
            shapes: shapes(old, new),
            joined: BTreeMap::new(),
            left: BTreeMap::new(),
        };
        for (unchanged, partition) in change.apply(old)?.partitions.iter().zip(&new.partitions) {
            let (before, after) = (&unchanged.shapes, &partition.shapes);
            for (all, some, others) in
                [(&mut change.joined, after, before), (&mut change.left, before, after)]
            {
                let only: Vec<_> =
                    some.iter().copied().filter(|at| others.binary_search(at).is_err()).collect();
                all.extend((!only.is_empty()).then(|| (partition.name.clone(), only)));
            }
        }
        (change.apply(old).as_ref() == Some(new)).then_some(change)
    }

    /// `None` if it is no change to `old`.
    pub fn apply(&self, old: &Cluster) -> Option<Cluster> {
        let mut new = self.settings.clone().unwrap_or_else(|| settings(old));
        let mut moved = vec![None; old.shapes.len()];
        // Each old shape serves once, so that a short line cannot fill the memory.
        let mut reuse =
            |at: usize, to: usize| moved.get_mut(at)?.replace(to).is_none().then(|| &old.shapes[at]);
        for piece in &self.shapes {
            match piece {
                &Shapes::Keep(start, end) => {
                    for at in start..end {
                        new.shapes.push(reuse(at, new.shapes.len())?.clone());
                    }
                }
                Shapes::Edit { shape, count, nodes } => {
                    let old = reuse(*shape, new.shapes.len())?;
                    new.shapes.push(Shape {
                        nodes: edited(&old.nodes, nodes)?,
                        count: *count,
                        ..old.clone()
                    });
                }
                Shapes::Add(shape) => new.shapes.push(shape.clone()),
            }
        }
        for Partition { name, shapes, .. } in &mut new.partitions {
            let before = old.partition(name).into_iter().flat_map(|partition| &partition.shapes);
            let mut members: BTreeSet<_> = before.filter_map(|&at| *moved.get(at)?).collect();
            members.extend(self.joined.get(name).into_iter().flatten());
            for at in self.left.get(name).into_iter().flatten() {
                members.remove(at);
            }
            *shapes = members.into_iter().collect();
        }
        Some(new)
    }
}

fn settings(cluster: &Cluster) -> Cluster {
    let mut settings = cluster.clone();
    settings.shapes = Vec::new();
    settings.partitions.iter_mut().for_each(|partition| partition.shapes = Vec::new());
    settings
}

fn shapes(old: &Cluster, new: &Cluster) -> Vec<Shapes> {
    let by_nodes: HashMap<_, _> =
        old.shapes.iter().enumerate().map(|(at, shape)| (&shape.nodes, at)).collect();
    let same = |shape: &Shape| by_nodes.get(&shape.nodes).copied().filter(|&at| old.shapes[at] == *shape);
    let kept: BTreeSet<_> = new.shapes.iter().filter_map(same).collect();
    let mut others = HashMap::<_, VecDeque<_>>::new();
    for at in (0..old.shapes.len()).filter(|at| !kept.contains(at)) {
        others.entry(kind(old, at)).or_default().push_back(at);
    }

    let mut pieces = Vec::new();
    for (position, shape) in new.shapes.iter().enumerate() {
        match (same(shape), pieces.last_mut()) {
            (Some(at), Some(Shapes::Keep(_, end))) if *end == at => *end += 1,
            (Some(at), _) => pieces.push(Shapes::Keep(at, at + 1)),
            (None, _) => {
                pieces.push(match others.get_mut(&kind(new, position)).and_then(VecDeque::pop_front) {
                    Some(at) => Shapes::Edit {
                        shape: at,
                        count: shape.count,
                        nodes: items(&old.shapes[at].nodes, &shape.nodes),
                    },
                    None => Shapes::Add(shape.clone()),
                })
            }
        }
    }
    pieces
}

/// All that the nodes of a shape have in common.
fn kind(cluster: &Cluster, at: usize) -> (String, Vec<&Text>) {
    let shape = Shape { nodes: String::new(), count: 0, ..cluster.shapes[at].clone() };
    let partitions =
        cluster.partitions.iter().filter(|partition| partition.shapes.binary_search(&at).is_ok());
    (format!("{shape:?}"), partitions.map(|partition| &partition.name).collect())
}

fn items(old: &str, new: &str) -> Vec<Items> {
    let old: Vec<_> = old.split(',').collect();
    let mut unused = HashMap::<_, VecDeque<_>>::new();
    old.iter().enumerate().for_each(|(at, item)| unused.entry(*item).or_default().push_back(at));
    let mut pieces = Vec::new();
    for item in new.split(',') {
        match (unused.get_mut(item).and_then(VecDeque::pop_front), pieces.last_mut()) {
            (Some(at), Some(Items::Keep(_, end))) if *end == at => *end += 1,
            (Some(at), _) => pieces.push(Items::Keep(at, at + 1)),
            (None, Some(Items::Add(text))) => text.extend([",", item]),
            (None, _) => pieces.push(Items::Add(item.into())),
        }
    }
    pieces
}

fn edited(old: &str, pieces: &[Items]) -> Option<String> {
    let (mut old, mut new): (Vec<_>, _) = (old.split(',').map(Some).collect(), Vec::new());
    for piece in pieces {
        match piece {
            &Items::Keep(start, end) => {
                for item in old.get_mut(start..end)? {
                    new.push(item.take()?);
                }
            }
            Items::Add(text) => new.push(text),
        }
    }
    Some(new.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hostlist;

    /// Each node is a number, its memory, and a bit for each partition that it is in.
    fn cluster(nodes: &[(usize, u64, u8)]) -> Cluster {
        let named = |name: &str| Partition { name: name.into(), ..Partition::default() };
        let mut cluster = Cluster { partitions: ["a", "b", "c"].map(named).into(), ..Cluster::default() };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        nodes
            .iter()
            .for_each(|&(number, memory, bits)| groups.entry((memory, bits)).or_default().push(number));
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, numbers)| numbers[0]);
        for (at, ((memory, bits), numbers)) in groups.into_iter().enumerate() {
            let nodes = hostlist::fold(numbers.iter().map(|number| format!("n{number}")));
            cluster.shapes.push(Shape { nodes, count: numbers.len() as u32, memory, ..Shape::default() });
            (0..3).filter(|bit| bits >> bit & 1 == 1).for_each(|bit| cluster.partitions[bit].shapes.push(at));
        }
        cluster
    }

    /// The bytes of the change, which must give the new Cluster back.
    fn told(old: &Cluster, new: &Cluster) -> usize {
        let text = serde_json::to_string(&ClusterChange::between("id", old, new).unwrap()).unwrap();
        assert_eq!(serde_json::from_str::<ClusterChange>(&text).unwrap().apply(old).as_ref(), Some(new));
        text.len()
    }

    #[test]
    fn a_node_that_comes_or_goes_takes_few_bytes() {
        for kinds in [1, 7, 2000] {
            let all: Vec<_> = (0..2000).map(|at| (2 * at, (at % kinds) as u64, 1 + (at % 3) as u8)).collect();
            for gone in [0, 777, 1999] {
                let fewer = [&all[..gone], &all[gone + 1..]].concat();
                let (all, fewer) = (cluster(&all), cluster(&fewer));
                assert!(told(&all, &fewer).max(told(&fewer, &all)) < 300, "{kinds} kinds, without {gone}");
            }
        }
    }

    #[test]
    fn any_change_can_be_told() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || {
            let nodes = (0..30).map(|at| (at, random.u64(..6), random.u8(..8))).filter(|node| node.1 < 3);
            let mut cluster = cluster(&Vec::from_iter(nodes));
            cluster.partitions.truncate(random.usize(1..=3));
            cluster.partitions[0].exclusive = random.bool();
            cluster
        };
        (0..300).for_each(|_| _ = told(&any(), &any()));
    }

    #[test]
    fn a_change_that_does_not_fit_is_refused() {
        let old = cluster(&[(1, 1, 1)]);
        let edit = r#"{"edit":{"shape":0,"count":2,"nodes":[{"keep":[0,1]},{"keep":[0,1]}]}}"#;
        for shapes in [r#"{"keep":[0,2]}"#, r#"{"keep":[0,1]},{"keep":[0,1]}"#, edit] {
            let change =
                serde_json::from_str::<ClusterChange>(&format!(r#"{{"from":"","shapes":[{shapes}]}}"#));
            assert_eq!(change.unwrap().apply(&old), None, "{shapes}");
        }
    }
}

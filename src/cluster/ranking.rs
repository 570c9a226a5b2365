//! An amount that may differ on every node, kept so that no question about it walks the nodes.

use std::ops::Range;

use super::node_set::NodeSet;

/// A node's rank is the place of its amount among all amounts. Each bit of the ranks has a bitmap.
pub struct Ranking {
    amounts: Vec<u64>,
    /// From the lowest bit up, the nodes whose rank has it.
    bits: Vec<NodeSet>,
}

impl Ranking {
    pub fn new(nodes: &[(Range<usize>, u64)]) -> Self {
        let mut amounts: Vec<_> = nodes.iter().map(|(_, amount)| *amount).collect();
        amounts.sort_unstable();
        amounts.dedup();
        let mut bits = vec![NodeSet::default(); amounts.len().next_power_of_two().ilog2() as usize];
        for (nodes, amount) in nodes {
            let rank = amounts.partition_point(|other| other < amount);
            let set = bits.iter_mut().enumerate().filter(|(bit, _)| rank >> bit & 1 == 1);
            set.for_each(|(_, with_bit)| with_bit.insert(nodes.clone()));
        }
        Self { amounts, bits }
    }

    /// Takes the nodes that have less than `least` out of `nodes`.
    pub fn keep_at_least(&self, nodes: &mut NodeSet, least: u64) {
        let rank = self.amounts.partition_point(|&amount| amount < least);
        if rank == self.amounts.len() {
            *nodes = NodeSet::default();
        } else if rank > 0 {
            // The nodes whose rank is at least as high in the bits so far.
            let mut enough = nodes.clone();
            for (bit, with_bit) in self.bits.iter().enumerate() {
                if rank >> bit & 1 == 1 { enough &= with_bit } else { enough |= with_bit }
            }
            *nodes &= &enough;
        }
    }

    /// The smallest and the largest amount among `nodes`, which is not empty.
    pub fn range(&self, nodes: &NodeSet) -> [u64; 2] {
        [false, true].map(|largest| {
            let (mut left, mut rank) = (nodes.clone(), 0);
            for with_bit in self.bits.iter().rev() {
                let mut preferred = left.clone();
                if largest {
                    preferred &= with_bit
                } else {
                    preferred -= with_bit
                }
                rank = rank << 1 | usize::from(preferred.is_empty() != largest);
                if !preferred.is_empty() {
                    left = preferred;
                }
            }
            self.amounts.get(rank).copied().unwrap_or(0)
        })
    }
}

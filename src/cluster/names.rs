//! Numbers a cluster's nodes in the order of their names, so that `n[1-5000]` is one run of bits.

use std::ops::Range;

use super::node_set::NodeSet;
use crate::hostlist::{self, Span};

pub struct Names {
    /// In order, each with the number of its first node.
    spans: Vec<(Span, usize)>,
}

impl Names {
    pub fn new(spans: Vec<Span>) -> Self {
        let mut next = 0;
        let number = |span: Span| {
            let start = next;
            next += span.count();
            (span, start)
        };
        Self { spans: hostlist::merged(spans).into_iter().map(number).collect() }
    }

    /// The numbers of those hosts of `span` that the cluster has.
    pub fn find(&self, span: &Span) -> Range<usize> {
        self.before(span, span.first)..self.before(span, span.last + 1)
    }

    /// How many nodes sort before the host of `like`'s prefix and digits that has this `number`.
    fn before(&self, like: &Span, number: u64) -> usize {
        let key = (&like.prefix, like.digits, number);
        let earlier = self.spans.partition_point(|(span, _)| (&span.prefix, span.digits, span.first) < key);
        let Some((span, start)) = self.spans[..earlier].last() else { return 0 };
        let is_within = (&span.prefix, span.digits, span.last) >= key;
        start + if is_within { (number - span.first) as usize } else { span.count() }
    }

    pub fn fold(&self, nodes: &NodeSet) -> String {
        let (mut nodes, mut runs) = (nodes.iter().peekable(), Vec::new());
        for (span, start) in &self.spans {
            let end = start + span.count();
            while let Some(first) = nodes.next_if(|&node| node < end) {
                let mut last = first;
                while nodes.next_if(|&node| node == last + 1 && node < end).is_some() {
                    last += 1;
                }
                let [first, last] = [first, last].map(|node| span.first + (node - start) as u64);
                runs.push(Span { first, last, ..span.clone() });
            }
        }
        hostlist::fold_spans(&runs)
    }
}

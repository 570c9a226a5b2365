//! A set of a cluster's nodes, as a bitmap.

use std::ops::{BitAndAssign, BitOrAssign, Range, SubAssign};

use smallvec::SmallVec;

const BITS: usize = u64::BITS as usize;

/// It holds the numbers that the cluster's index gives the nodes. Up to 256 nodes need no allocation.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSet {
    /// The last word is never zero.
    words: SmallVec<[u64; 4]>,
}

impl NodeSet {
    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.words.iter().zip(&other.words).any(|(ours, theirs)| ours & theirs != 0)
    }

    pub(super) fn insert(&mut self, Range { start, end }: Range<usize>) {
        if start >= end {
            return;
        }
        self.grow(end.div_ceil(BITS));
        let (first, last) = (start / BITS, (end - 1) / BITS);
        for at in first..=last {
            let from_start = if at == first { u64::MAX << (start % BITS) } else { u64::MAX };
            let up_to_end = if at == last { u64::MAX >> (BITS - 1 - (end - 1) % BITS) } else { u64::MAX };
            self.words[at] |= from_start & up_to_end;
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.words.iter().enumerate().flat_map(|(at, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| at * BITS + rest.trailing_zeros() as usize)
        })
    }

    fn grow(&mut self, words: usize) {
        if self.words.len() < words {
            self.words.resize(words, 0);
        }
    }

    fn trim(&mut self) {
        self.words.truncate(self.words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1));
    }
}

impl Clone for NodeSet {
    fn clone(&self) -> Self {
        Self { words: SmallVec::from_slice(&self.words) }
    }
}

impl FromIterator<Range<usize>> for NodeSet {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}

impl BitAndAssign<&Self> for NodeSet {
    fn bitand_assign(&mut self, other: &Self) {
        self.words.truncate(other.words.len());
        self.words.iter_mut().zip(&other.words).for_each(|(ours, theirs)| *ours &= theirs);
        self.trim();
    }
}

impl BitOrAssign<&Self> for NodeSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.grow(other.words.len());
        self.words.iter_mut().zip(&other.words).for_each(|(ours, theirs)| *ours |= theirs);
    }
}

impl SubAssign<&Self> for NodeSet {
    fn sub_assign(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(ours, theirs)| *ours &= !theirs);
        self.trim();
    }
}

//! Works out from a node's GRES strings which of its cards are taken.

use smallvec::SmallVec;

use crate::gres::{self, Item};

/// A node's GPUs of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cards<'a> {
    pub gpu_type: Option<&'a str>,
    pub total: u64,
    /// Whole, or in part by shards or MPS.
    pub used: u64,
}

pub type CardsByType<'a> = SmallVec<[Cards<'a>; 2]>;

pub fn cards<'a>(configured: &'a str, used: &str) -> CardsByType<'a> {
    let mut types = CardsByType::new();
    for item in gres::items(configured).flatten().filter(|item| item.is_gpu() && item.count > 0) {
        match types.iter_mut().find(|cards| cards.gpu_type == item.model) {
            Some(cards) => cards.total = cards.total.saturating_add(item.count),
            None => types.push(Cards { gpu_type: item.model, total: item.count, used: 0 }),
        }
    }
    let mut unplaced = 0_u64;
    for item in gres::items(used).flatten() {
        let count = match item.name {
            "gpu" => item.count,
            "shard" | "mps" => shared_cards(&item, configured, &types),
            _ => continue,
        };
        match types.iter_mut().find(|cards| cards.gpu_type == item.model) {
            Some(cards) => drop(cards.take(count)),
            None => unplaced = unplaced.saturating_add(count),
        }
    }
    // Where Slurm does not say of which type a card is, the node's total is still right.
    types.iter_mut().for_each(|cards| unplaced -= cards.take(unplaced));
    types
}

impl Cards<'_> {
    pub fn free(&self) -> u64 {
        self.total - self.used
    }

    /// Marks up to `count` more as used, and says how many.
    fn take(&mut self, count: u64) -> u64 {
        let taken = count.min(self.free());
        self.used += taken;
        taken
    }
}

/// The cards that hold the shards or MPS shares of `used`.
fn shared_cards(used: &Item, configured: &str, types: &[Cards]) -> u64 {
    match used.note {
        _ if used.count == 0 => 0,
        // Slurm 22.05 counts the cards here, and not the shares.
        Some(note) if note.starts_with("IDX:") => used.count,
        // `2/4,0/4,-/4` gives each card's use. A dash marks a card that is granted whole.
        Some(note) => {
            note.split(',').filter(|share| !share.starts_with("0/") && !share.starts_with('-')).count() as u64
        }
        // Only a sum: so the fewest cards that could hold it.
        None => {
            let alike = |gpu_type| used.model.is_none() || gpu_type == used.model;
            let shares =
                gres::items(configured).flatten().filter(|item| item.name == used.name && alike(item.model));
            let shares: u128 = shares.map(|item| u128::from(item.count)).sum();
            let cards: u128 =
                types.iter().filter(|cards| alike(cards.gpu_type)).map(|cards| u128::from(cards.total)).sum();
            u128::from(used.count)
                .saturating_mul(cards)
                .div_ceil(shares.max(1))
                .try_into()
                .unwrap_or(u64::MAX)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free(configured: &str, used: &str) -> Vec<u64> {
        cards(configured, used).iter().map(Cards::free).collect()
    }

    #[test]
    fn a_card_with_a_share_is_taken_in_each_spelling() {
        let node = "gpu:a100:2,gpu:h100:2,shard:a100:8,shard:h100:8";
        for shards in [
            "shard:a100:1(IDX:1),shard:h100:1(IDX:2),mps:0",
            "shard:a100:3(0/4,3/4),shard:h100:3(3/4,0/4)",
            "shard:a100:3(-/4,3/4),shard:h100:3(3/4,0/4)",
            "shard:a100:4,shard:h100:1",
        ] {
            assert_eq!(
                free(node, &format!("gpu:a100:1(IDX:0),gpu:h100:0(IDX:N/A),{shards}")),
                [0, 1],
                "{shards}"
            );
        }
        assert_eq!(free("gpu:4,shard:16", "gpu:(null):0(IDX:N/A),shard:(null):2(2/4,0/4,0/4,0/4)"), [3]);
        assert_eq!(free("gpu:t4:2,mps:200", "gpu:t4:0(IDX:N/A),mps:t4:50(50/100,0/100)"), [1]);
    }

    #[test]
    fn use_without_a_type_still_counts() {
        assert_eq!(free("gpu:a40:4,shard:16", "gpu:1,shard:5"), [1]);
        assert_eq!(free("gpu:a:1(S:0),gpu:b:2,gpu:a:1(S:1)", "gpu:3"), [0, 1]);
        assert_eq!(free("gpu:2", "gpu:9"), [0]);
        assert_eq!(free("shard:16,gpumem:48G", ""), [0; 0]);
    }
}

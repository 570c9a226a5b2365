//! Slurm's GRES and TRES strings, in the spelling of any release.
//!
//! | Where | Example |
//! |---|---|
//! | a request | `gres:gpu:a100:2`, `gres/gpu:a100:2`, `cpu=2,gres/gpu=1` |
//! | a node | `gpu:a100:2(S:0-1),shard:8` |
//! | a node's use, a job's grant | `gpu:a100:2(IDX:0,3),shard:2(0/4,2/4),tmp(CNT:1024)` |
//! | accounting | `cpu=16,mem=62.50G,gres/gpu=2,gres/gpu:a100=2` |
//!
//! ```
//! use gresgate::gres::{self, Gpus};
//!
//! let gpus = Gpus::parse("cpu=4,gres/gpu=3,gres/gpu:a100=1")?;
//! assert_eq!((gpus.total, gpus.by_type["a100"]), (3, 1));
//!
//! for item in gres::items("gpu:h100:2(IDX:0,3)") {
//!     let item = item?;
//!     assert_eq!((item.name, item.model, item.count), ("gpu", Some("h100"), 2));
//!     assert_eq!(item.indexes(), Some(vec![0, 3]));
//! }
//! # Ok::<(), gres::Error>(())
//! ```

mod error;
mod gpus;
mod item;
mod number;
mod parse;

pub use error::Error;
pub use gpus::Gpus;
pub use item::Item;
pub use parse::items;

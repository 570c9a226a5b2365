//! Slurm's node lists, such as `gpu-n[19,20],rack[1-2]n[01-08]`.
//!
//! Hosts come out in the order that `scontrol show hostnames` gives, repeats included.
//!
//! ```
//! use gresgate::hostlist::{self, HostList};
//!
//! let list = HostList::parse("gpu-n[19,20],login")?;
//! assert_eq!(list.len(), 3);
//! assert_eq!(list.position("gpu-n20"), Some(1));
//! assert_eq!(list.iter().collect::<Vec<_>>(), ["gpu-n19", "gpu-n20", "login"]);
//! assert_eq!(hostlist::fold(["n08", "n09", "n10"]), "n[08-10]");
//! # Ok::<(), hostlist::Error>(())
//! ```

mod error;
mod fold;
mod list;
mod parse;
mod pattern;
mod span;

pub use error::{Error, MAX_HOSTS, MAX_NAME};
pub use fold::fold;
pub(crate) use fold::fold_spans;
pub use list::HostList;
pub(crate) use span::{Span, merged};

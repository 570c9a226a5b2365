//! The four lists in which a job asks for GRES.

use enumset::enum_set;

use super::{Field, Fields, Job};
use crate::cluster::Text;

/// Of several that ask for a GPU, the first carries the request.
pub const TRES_LISTS: Fields =
    enum_set!(Field::TresPerJob | Field::TresPerNode | Field::TresPerSocket | Field::TresPerTask);

impl Job {
    /// One of [`TRES_LISTS`]; empty if it is not given.
    pub fn tres(&self, field: Field) -> &str {
        let list = match field {
            Field::TresPerJob => &self.tres_per_job,
            Field::TresPerNode => &self.tres_per_node,
            Field::TresPerSocket => &self.tres_per_socket,
            _ => &self.tres_per_task,
        };
        list.as_deref().unwrap_or_default()
    }

    pub fn tres_mut(&mut self, field: Field) -> &mut Option<Text> {
        match field {
            Field::TresPerJob => &mut self.tres_per_job,
            Field::TresPerNode => &mut self.tres_per_node,
            Field::TresPerSocket => &mut self.tres_per_socket,
            _ => &mut self.tres_per_task,
        }
    }

    /// The bytes of all four.
    pub fn tres_len(&self) -> usize {
        TRES_LISTS.iter().map(|field| self.tres(field).len()).sum()
    }
}

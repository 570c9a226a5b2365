//! Shapes of JSON that serde does not derive.

use serde::{Serialize, Serializer};

/// Pairs as a JSON object, in their order.
pub fn as_map<K: Serialize, V: Serialize, S: Serializer>(pairs: &[(K, V)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

//! Short names that tell one content from another.

use sha2::{Digest, Sha256};

/// The first `digits` of the SHA-256 of `bytes`, in hexadecimal.
pub(crate) fn digest(bytes: &[u8], digits: usize) -> String {
    Sha256::digest(bytes).iter().take(digits / 2).map(|byte| format!("{byte:02x}")).collect()
}

//! Text that may hold a password or a token.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A script, or a list such as an environment. It is written as `null`, so no record can hold it.
#[derive(Clone, Default, PartialEq)]
pub struct Secret {
    text: Arc<str>,
    /// The original had bytes that are not UTF-8, so `text` cannot take its place.
    pub is_respelt: bool,
}

impl Secret {
    /// One that has had bytes spelt out.
    pub fn respelt(text: &str) -> Self {
        Self { is_respelt: true, ..Self::new(text) }
    }

    pub fn new(text: &str) -> Self {
        Self { text: text.into(), is_respelt: false }
    }

    pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(&items.into_iter().fold(String::new(), |all, item| all + item.as_ref() + "\0"))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.text.split_terminator('\0')
    }

    /// The names and values of an environment.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.items().filter_map(|item| item.split_once('='))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_none()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::new(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_json_nor_debugging_shows_it() {
        let secret = Secret::list(["TOKEN=a=b", ""]);
        assert_eq!(Vec::from_iter(secret.items()), ["TOKEN=a=b", ""]);
        assert_eq!(Vec::from_iter(secret.variables()), [("TOKEN", "a=b")]);
        assert_eq!(format!("{secret:?} {}", serde_json::to_string(&secret).unwrap()), ".. null");
    }
}

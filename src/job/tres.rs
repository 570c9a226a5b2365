//! A list of TRES in a request. It is parsed once, edited in place, and printed when it is written.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};

use crate::cluster::{Text, is_share};
use crate::gres;

/// It displays, and is recorded, as it was given, but for the items that an edit has put in or taken out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Text")]
pub struct TresList {
    given: Text,
    items: Vec<Resource>,
    /// Why the rest of `given` is not among the items, and where that rest begins.
    unreadable: Option<(gres::Error, usize)>,
    edited: bool,
}

/// One item of a list.
#[derive(Clone, Debug)]
pub struct Resource {
    /// Such as `gpu`, `shard` or `cpu`.
    pub name: Text,
    /// What Slurm calls the type, such as `a100`.
    pub kind: Option<Text>,
    pub count: u64,
    /// Its place in the list as it was given; `None` for an item that an edit made.
    span: Option<Range<usize>>,
}

impl Resource {
    pub fn new(name: &str, kind: Option<&str>, count: u64) -> Self {
        Self { name: name.into(), kind: kind.map(Text::from), count, span: None }
    }

    pub fn gpus(kind: Option<&str>, count: u64) -> Self {
        Self::new("gpu", kind, count)
    }

    pub fn is_gpu(&self) -> bool {
        self.name == "gpu"
    }

    /// It asks for a share of a GPU.
    pub fn is_share(&self) -> bool {
        is_share(&self.name) && self.count > 0
    }

    /// Newer clients repeat `--cpus-per-task` among the TRES of a task.
    pub fn is_cpus(&self) -> bool {
        self.name == "cpu"
    }
}

impl From<Text> for TresList {
    fn from(given: Text) -> Self {
        let (mut items, mut unreadable, mut end) = (Vec::new(), None, 0);
        for item in gres::items(&given) {
            match item {
                Ok(item) => {
                    end = item.span.end;
                    let resource = Resource::new(item.name, item.model, item.count);
                    items.push(Resource { span: Some(item.span), ..resource });
                }
                Err(error) => unreadable = Some((error, end)),
            }
        }
        Self { given, items, unreadable, edited: false }
    }
}

impl From<&str> for TresList {
    fn from(given: &str) -> Self {
        Text::from(given).into()
    }
}

impl From<String> for TresList {
    fn from(given: String) -> Self {
        Text::from(given).into()
    }
}

impl TresList {
    /// The items up to the first that cannot be read.
    pub fn items(&self) -> &[Resource] {
        &self.items
    }

    /// All the items.
    pub fn checked(&self) -> Result<&[Resource], gres::Error> {
        self.unreadable.as_ref().map_or(Ok(&self.items), |(error, _)| Err(error.clone()))
    }

    pub fn given_len(&self) -> usize {
        self.given.len()
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.given.len() + size_of_val(self.items())
    }

    /// Puts `new` where the first item that is `dropped` was, or else at the end. An empty list is `None`.
    pub fn replace(
        list: &mut Option<Self>,
        dropped: impl Fn(&Resource) -> bool,
        new: impl IntoIterator<Item = Resource>,
    ) {
        let Self { items, unreadable, edited, .. } = list.get_or_insert_default();
        let at = items.iter().position(&dropped).unwrap_or(items.len());
        items.retain(|item| !dropped(item));
        items.splice(at..at, new);
        *edited = true;
        if items.is_empty() && unreadable.is_none() {
            *list = None;
        }
    }

    /// Each item with the text that it was given as, which an item that an edit made does not have.
    pub fn with_spellings(&self) -> impl Iterator<Item = (&Resource, Option<&str>)> {
        self.items.iter().map(|item| (item, item.span.clone().map(|span| &self.given[span])))
    }

    /// The end of the list as it was given, from the first item that cannot be read.
    pub fn unreadable_rest(&self) -> Option<&str> {
        self.unreadable.as_ref().map(|&(_, start)| self.given[start..].trim_start_matches(','))
    }

    fn text(&self) -> Cow<'_, str> {
        if !self.edited {
            return Cow::Borrowed(&self.given);
        }
        let items =
            self.with_spellings().map(|(item, given)| given.map_or(format!("gres/{item}"), String::from));
        Vec::from_iter(items.chain(self.unreadable_rest().map(String::from))).join(",").into()
    }
}

/// As `--gres` takes it: `gpu:a100:2`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            Some(kind) => write!(f, "{}:{kind}:{}", self.name, self.count),
            None => write!(f, "{}:{}", self.name, self.count),
        }
    }
}

impl fmt::Display for TresList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl PartialEq for TresList {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Serialize for TresList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_the_other_items_as_they_were_spelt() {
        let edited = |given: &str, count| {
            let mut list = Some(given.into());
            TresList::replace(
                &mut list,
                Resource::is_gpu,
                (count > 0).then(|| Resource::gpus(Some("l4"), count)),
            );
            list.map(|list| list.to_string())
        };
        assert_eq!(
            edited("cpu=2,gres:gpu,gres/tmp=1k,gres/gpu:3", 2).unwrap(),
            "cpu=2,gres/gpu:l4:2,gres/tmp=1k"
        );
        assert_eq!(
            edited("gres/tmp,gres/x:-1,gres/y", 1).unwrap(),
            "gres/tmp,gres/gpu:l4:1,gres/x:-1,gres/y"
        );
        assert_eq!(edited("gres/gpu", 0), None);
    }
}

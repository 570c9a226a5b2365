//! The nodes and partitions of slurm.conf, with what they take from `DEFAULT` lines.

use std::sync::Arc;

use super::{Conf, Error, Line, Pair};

/// A `NodeName=` or `PartitionName=` line other than `DEFAULT`.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    /// As written: for nodes, a node list.
    pub name: &'a str,
    pub line: &'a Line,
    defaults: Arc<Vec<&'a Pair>>,
}

impl<'a> Entry<'a> {
    /// The line's own value, or else the default in force there.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.line.get(key).or_else(|| self.inherited(key))
    }

    /// The default in force at the line.
    pub fn inherited(&self, key: &str) -> Option<&'a str> {
        self.defaults.iter().find(|pair| pair.is(key)).map(|pair| pair.value.as_str())
    }

    /// The line's pairs after its name, then the defaults that it does not override.
    pub fn pairs(&self) -> impl Iterator<Item = &'a Pair> {
        let inherited = self.defaults.iter().copied().filter(|pair| self.line.pair(&pair.key).is_none());
        self.line.pairs.iter().skip(1).chain(inherited)
    }
}

impl Conf {
    pub fn nodes(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entries("NodeName")
    }

    /// The line that defines the node `name`. A bad list is an error only if no other holds it.
    pub fn node(&self, name: &str) -> Result<Option<Entry<'_>>, Error> {
        let mut first_error = None;
        for entry in self.nodes() {
            match entry.line.list("NodeName") {
                Ok(Some(nodes)) if nodes.contains(name) => return Ok(Some(entry)),
                Ok(_) => {}
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(None), Err)
    }

    pub fn partitions(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entries("PartitionName")
    }

    /// Each `DEFAULT` line adds to those before it.
    fn entries(&self, key: &'static str) -> impl Iterator<Item = Entry<'_>> {
        let mut defaults = Arc::new(Vec::<&Pair>::new());
        self.lines_of(key).filter_map(move |line| {
            let (name, pairs) = line.pairs.split_first()?;
            if !name.value.eq_ignore_ascii_case("DEFAULT") {
                return Some(Entry { name: &name.value, line, defaults: Arc::clone(&defaults) });
            }
            let defaults = Arc::make_mut(&mut defaults);
            for pair in pairs {
                defaults.retain(|old| !old.is(&pair.key));
                defaults.push(pair);
            }
            None
        })
    }
}

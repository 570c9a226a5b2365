//! The nodes whose GPUs have `Flags=explicit`. The controller tells nobody, so this reads its gres.conf.

use std::collections::HashSet;
use std::path::Path;

use once_cell::sync::OnceCell;

use crate::conf::{self, Line};
use crate::slurm::release;

#[derive(Default)]
pub struct ExplicitGpus {
    everywhere: bool,
    nodes: HashSet<String>,
}

impl ExplicitGpus {
    /// Read once, since only a new slurmctld process heeds a change. If gres.conf cannot be read, every
    /// GPU counts as one that comes with its node.
    pub fn beside(slurm_conf: &Path) -> &'static Self {
        static KNOWN: OnceCell<ExplicitGpus> = OnceCell::new();
        KNOWN.get_or_init(|| {
            let conf = release::GRES_CAN_BE_EXPLICIT.then(|| conf::gres::read(slurm_conf).ok()).flatten();
            let mut explicit = Self::default();
            for line in conf.iter().flat_map(|conf| &conf.lines).filter(|line| is_explicit_gpu(line)) {
                match line.list("NodeName") {
                    Ok(None) => explicit.everywhere = true,
                    Ok(Some(nodes)) => explicit.nodes.extend(nodes.iter()),
                    Err(_) => {}
                }
            }
            explicit
        })
    }

    pub fn on(&self, node: &str) -> bool {
        self.everywhere || self.nodes.contains(node)
    }
}

fn is_explicit_gpu(line: &Line) -> bool {
    line.get("Name").is_some_and(|name| name.eq_ignore_ascii_case("gpu"))
        && line.get("Flags").is_some_and(|flags| flags.to_ascii_lowercase().contains("explicit"))
}

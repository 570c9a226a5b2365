//! What becomes of a node's `Gres=` and of its lines in gres.conf when it loses GPUs.

use super::block::Values;
use super::error::Result;
use crate::conf::gres::{Resource, link_position};
use crate::devices::{Gpu, UNTYPED, count, is_share};
use crate::hostlist::fold;

pub struct Loss<'a> {
    pub fenced: &'a [Gpu],
    pub kept: &'a [Gpu],
    /// The node's lines in gres.conf.
    pub resources: &'a [Resource<'a>],
}

impl Loss<'_> {
    /// `gres` without the fenced GPUs and their shards.
    pub fn gres(&self, gres: &str) -> Result<String> {
        let mut to_drop = count(self.fenced.iter().map(|gpu| gpu.kind.as_str()));
        let mut items = Vec::new();
        for item in crate::gres::items(gres) {
            let item = item?;
            let lost = if item.name.eq_ignore_ascii_case("gpu") {
                let left = to_drop.entry(item.model.unwrap_or(UNTYPED).into()).or_default();
                let lost = item.count.min(*left);
                *left -= lost;
                lost
            } else if is_share(item.name) {
                self.shares_lost(item.name, item.model, item.count)?
            } else {
                0
            };
            let kept = item.count.saturating_sub(lost);
            if lost == 0 {
                items.push(gres[item.span].to_owned());
            } else if kept > 0 {
                let words = [Some(item.name), item.model, item.no_consume.then_some("no_consume")];
                items.push(format!("{}:{kept}", words.into_iter().flatten().collect::<Vec<_>>().join(":")));
            }
        }
        Ok(if items.is_empty() { "gpu:0".into() } else { items.join(",") })
    }

    /// Lines with files say which GPU has how many. Without them Slurm spreads the count evenly.
    fn shares_lost(&self, name: &str, gpu_type: Option<&str>, total: u64) -> Result<u64> {
        let fits = |kind: Option<&str>| {
            gpu_type.is_none_or(|wanted| kind.is_some_and(|kind| kind.eq_ignore_ascii_case(wanted)))
        };
        let lines = self
            .resources
            .iter()
            .filter(|line| line.name.eq_ignore_ascii_case(name) && fits(line.gpu_type()));
        let mut lost = None;
        for line in lines.filter(|line| !line.devices.is_empty()) {
            let gone = line.devices.len() - self.staying(line).len();
            *lost.get_or_insert(0) += line.count()? / line.devices.len() as u64 * gone as u64;
        }
        let [fenced, kept] = [self.fenced, self.kept]
            .map(|gpus| gpus.iter().filter(|gpu| fits(Some(&gpu.kind))).count() as u64);
        Ok(lost.unwrap_or(total / (fenced + kept).max(1) * fenced))
    }

    /// The node's new values for a line: `None` if it stays as it is, and no values if it goes.
    pub fn values(&self, resource: &Resource) -> Result<Option<Values>> {
        let (staying, line) = (self.staying(resource), resource.line);
        let mut values = Values::new();
        if staying.len() < resource.devices.len() {
            if staying.is_empty() {
                return Ok(Some(values));
            }
            let key = if line.pair("File").is_some() { "File" } else { "Files" };
            values.insert(key.into(), fold(staying.iter().copied().flatten()));
            if line.pair("Count").is_some() {
                let count = resource.count()? / resource.devices.len() as u64 * staying.len() as u64;
                values.insert("Count".into(), count.to_string());
            }
        }
        if let Some(links) = resource.links().filter(|_| resource.is_gpu()) {
            let key = if line.pair("Links").is_some() { "Links" } else { "Link" };
            let gone = self.link_positions();
            let columns = links.split(',').enumerate().filter(|(column, _)| !gone.contains(column));
            let shorter = columns.map(|(_, link)| link).collect::<Vec<_>>().join(",");
            values.extend(
                (shorter != links && link_position(&shorter).is_some()).then(|| (key.into(), shorter)),
            );
        }
        Ok(Some(values).filter(|values| !values.is_empty()))
    }

    fn staying<'r>(&self, resource: &'r Resource) -> Vec<&'r Vec<String>> {
        let has = |gpus: &[Gpu], files: &Vec<String>| gpus.iter().any(|gpu| gpu.files == *files);
        // A GPU that Slurm never detected has no file to go by, so a share stays only on a kept one.
        let stays = |files: &&Vec<String>| match is_share(resource.name) {
            true => has(self.kept, files),
            false => !has(self.fenced, files),
        };
        resource.devices.iter().filter(stays).collect()
    }

    /// Every GPU's `Links` has a column for each GPU of the node. These are the fenced ones'.
    fn link_positions(&self) -> Vec<usize> {
        let gone = self
            .resources
            .iter()
            .filter(|line| line.is_gpu() && !line.devices.is_empty() && self.staying(line).is_empty());
        gone.filter_map(|line| link_position(line.links()?)).collect()
    }
}

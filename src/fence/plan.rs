//! Works out the change that leaves a node its present GPUs, or gives it the others back.

use super::block::Values;
use super::edit::Editor;
use super::error::Result;
use super::files::Change;
use super::gres::Loss;
use crate::conf::gres::{self, NodeGres, Resource};
use crate::conf::{Conf, load_file};
use crate::devices::{Configured, Counts, Gpu, Report, UNTYPED, Verdict, count, fake, spell};
use crate::node::Survey;

pub struct Plan {
    pub node: String,
    pub is_undo: bool,
    pub before: Counts,
    pub after: Counts,
    pub fenced: Vec<Gpu>,
    pub changes: Vec<Change>,
    /// Those that gres.conf names for the node afterwards.
    pub device_files: Vec<String>,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn undo(survey: &Survey, node: &str) -> Result<Self> {
        let mut editor = Editor::new(survey, node)?;
        editor.restore()?;
        Ok(Self { is_undo: true, ..Self::new(survey, node, editor.changes())? })
    }

    pub fn fence(survey: &Survey, node: &str, report: &Report) -> Result<Self> {
        let (fenced, kept): (Vec<_>, Vec<_>) =
            report.devices.iter().cloned().partition(|gpu| gpu.verdict.is_fault());
        if fenced.is_empty() {
            return Self::new(survey, node, Vec::new());
        }
        if kept.is_empty() && fenced.iter().any(|gpu| gpu.verdict == Verdict::WrongType) {
            let help = "a Type must be part of the detected name; correct it in slurm.conf and gres.conf";
            return Err(
                format!("no GPU of {node} is what it is configured as: {report}\nhelp: {help}").into()
            );
        }
        let own = gres::for_node(&survey.gres_conf, node)?;
        let loss = Loss { fenced: &fenced, kept: &kept, resources: &own.resources };
        let mut editor = Editor::new(survey, node)?;
        let entry = survey.conf.node(node)?.ok_or("the node has no line")?;
        editor.set(
            entry.line,
            Values::from([("Gres".into(), loss.gres(entry.get("Gres").unwrap_or_default())?)]),
        )?;
        let notes = edit_gres_conf(&mut editor, survey, node, &own, &loss)?;
        let plan = Self::new(survey, node, editor.changes())?;
        plan.check(&kept, &fenced)?;
        Ok(Self { fenced, notes, ..plan })
    }

    /// Reads the files as they would be, so that what does not parse is never written.
    fn new(survey: &Survey, node: &str, changes: Vec<Change>) -> Result<Self> {
        let load = |path: &_| {
            changes
                .iter()
                .find(|change| change.path == path)
                .map_or_else(|| load_file(path), |change| Ok(change.new.clone()))
        };
        let (conf, gres_conf) =
            (Conf::read_with(&survey.slurm_conf, &load)?, gres::read_with(&survey.slurm_conf, &load)?);
        let gres = conf.node(node)?.and_then(|entry| entry.get("Gres")).unwrap_or_default();
        let resources = gres::for_node(&gres_conf, node)?.resources;
        Ok(Self {
            node: node.into(),
            is_undo: false,
            before: survey.configured(node, None)?.counts(),
            after: Configured::new(node, gres, &gres_conf)?.counts(),
            fenced: Vec::new(),
            device_files: resources.into_iter().flat_map(|resource| resource.devices).flatten().collect(),
            changes,
            notes: Vec::new(),
        })
    }

    fn check(&self, kept: &[Gpu], fenced: &[Gpu]) -> Result<()> {
        let wanted = count(kept.iter().map(|gpu| gpu.kind.as_str()));
        let is_named = |gpu: &Gpu| {
            !gpu.files.is_empty() && gpu.files.iter().all(|file| self.device_files.contains(file))
        };
        if self.after == wanted && !fenced.iter().any(is_named) {
            return Ok(());
        }
        Err(format!(
            "cannot work out lines that leave {} with {}; edit them by hand",
            self.node,
            spell(&wanted)
        )
        .into())
    }
}

/// Returns notes for the admin.
fn edit_gres_conf(
    editor: &mut Editor,
    survey: &Survey,
    node: &str,
    own: &NodeGres,
    loss: &Loss,
) -> Result<Vec<String>> {
    let added = editor.added()?;
    let is_added = |resource: &&Resource| {
        let is_in_first_file =
            survey.gres_conf.files.first().is_some_and(|file| file.path == resource.line.file.path);
        is_in_first_file && added.as_ref().is_some_and(|block| block.span.contains(&resource.line.span.start))
    };
    let written: Vec<_> = own.resources.iter().filter(|resource| !is_added(resource)).collect();
    let mut notes = Vec::new();
    for resource in &written {
        let Some(values) = loss.values(resource)? else { continue };
        editor.set(resource.line, values)?;
        if !resource.line.is("NodeName") {
            notes.push(format!(
                "{} applied to every node; until the undo it misses nodes that you add",
                resource.line.place()
            ));
        }
    }
    // Where Slurm detects a GPU that is of no use, a smaller count alone might keep that one.
    let is_detected = |gpu: &&Gpu| {
        !gpu.files.is_empty()
            && !written.iter().any(|line| line.is_gpu() && line.devices.contains(&gpu.files))
    };
    if let Some(gpu) = loss.fenced.iter().find(is_detected) {
        if own.auto_detect.is_none() && fake::beside(&survey.slurm_conf).is_none() {
            return Err(format!(
                "{node} does not share these files: no gres.conf here names its {}",
                gpu.name()
            )
            .into());
        }
        editor
            .add(&loss.kept.iter().filter(is_detected).map(|gpu| gpu_line(node, gpu)).collect::<Vec<_>>())?;
    }
    Ok(notes)
}

fn gpu_line(node: &str, gpu: &Gpu) -> String {
    let kind = if gpu.kind == UNTYPED { String::new() } else { format!(" Type={}", gpu.kind) };
    let key = if gpu.files.len() == 1 { "File" } else { "MultipleFiles" };
    format!("NodeName={node} Name=gpu{kind} {key}={}", gpu.files.join(","))
}

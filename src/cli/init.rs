//! `gresgate init`.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::{Outcome, inputs, output};
use crate::cluster::{Cluster, Partition, Shape};
use crate::job::sbatch;
use crate::policy::{BUILTIN_RULE, Settings};
use crate::record::place::POLICY;

/// Write a first policy, in audit mode, for this cluster's partitions and GPUs
#[derive(clap::Args)]
pub struct Args {
    /// The file to write, which must not exist; - for standard output
    #[arg(default_value = POLICY)]
    file: PathBuf,
    /// The nodes and partitions [default: slurm.conf]
    #[arg(long, value_name = "FILE")]
    conf: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let site = inputs::read_site(self.conf.as_deref())?;
        let cluster = inputs::capture(&site, self.conf.as_deref(), &Settings::default(), None)?.cluster;
        let policy = first_policy(&cluster);
        if self.file == Path::new("-") {
            io::stdout().write_all(policy.as_bytes())?;
            return Ok(ExitCode::SUCCESS);
        }
        let shown = self.file.display();
        File::create_new(&self.file).and_then(|mut file| file.write_all(policy.as_bytes())).map_err(
            |error| {
                format!("cannot write {shown}: {error}\nhelp: name another file, or - for standard output")
            },
        )?;
        let conf = self.conf.map(|conf| format!(" --conf {}", conf.display())).unwrap_or_default();
        output::line(format_args!(
            "Wrote {shown}, in audit mode. Edit it, then run: gresgate test{conf} {shown}"
        ))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A partition, with the nodes in it that have GPUs.
struct Place<'a> {
    partition: &'a Partition,
    gpu_shapes: Vec<&'a Shape>,
}

fn first_policy(cluster: &Cluster) -> String {
    let place = |partition| Place {
        partition,
        gpu_shapes: cluster.shapes_of(partition).filter(|shape| shape.all_gpus() > 0).collect(),
    };
    let places: Vec<_> = cluster.partitions.iter().map(place).collect();
    // Jobs that get whole nodes, or that end up elsewhere, are not what these rules are about.
    let shared = |place: &&Place| !place.partition.exclusive && place.partition.diverted_to.is_none();
    let with_gpus: Vec<_> =
        places.iter().filter(shared).filter(|place| !place.gpu_shapes.is_empty()).collect();
    let option = if cluster.select.takes_gpus_option() { "--gpus=" } else { "--gres=gpu:" };
    let sections = [
        head(cluster, &places),
        require_gpu(&with_gpus, option),
        cpu_shares(&with_gpus, option),
        gpu_types(&places, option),
        TAIL.into(),
    ];
    sections.concat()
}

fn head(cluster: &Cluster, places: &[Place]) -> String {
    let schema = env::current_exe().and_then(|command| command.with_file_name(SCHEMA).canonicalize());
    let schema = schema.map(|path| format!("#:schema {}\n", path.display())).unwrap_or_default();
    let width = places.iter().map(|place| place.partition.name.len()).max().unwrap_or(0);
    let survey: String = places
        .iter()
        .map(|place| format!("#   {:width$}  {}\n", place.partition.name, place.hardware()))
        .collect();
    let builtin = test("-N2 -n1", Some(BUILTIN_RULE));
    format!(
        r#"{schema}# The GPU policy of the cluster {name}. It counts once it lies beside slurm.conf as {POLICY}.
#
# The partitions, and the GPUs of a node:
{survey}
version = 1

# In audit mode slurmctld records what the rules would do, and refuses and changes nothing.
# `gresgate replay --enforce --policy {POLICY}` sums that up. When you agree, write "enforce".
mode = "audit"

# A job that asks for something lawful, and that Slurm only could place beyond a rule, is narrowed
# and not refused: it gets a cap on its nodes, a GPU type, excluded nodes or fewer partitions.
confine = true

# `gresgate test` runs each [[test]] through the real sbatch, and judges it as if enforced.
# One rule is built in: a job may not ask for more nodes than it has tasks.
{builtin}"#,
        name = cluster.name,
    )
}

/// Here and below, `option` is what stands before a count of GPUs on this cluster.
fn require_gpu(places: &[&Place], option: &str) -> String {
    let all_gpus = |place: &&&Place| place.gpu_shapes.len() == place.partition.shapes.len();
    let names: Vec<_> = places.iter().filter(all_gpus).map(|place| place.partition.name.as_str()).collect();
    let Some(first) = names.first() else { return String::new() };
    format!(
        "\n# Every node of these partitions has GPUs, so a job without any would keep them from use.\n\
         [[rule]]\nuse = \"require-gpu\"\npartitions = {}\n\n{}\n{}",
        list(&names),
        test(&in_partition(first, "--ntasks=1"), Some("require-gpu")),
        test(&in_partition(first, &format!("{option}1 --cpus-per-task=1")), None),
    )
}

fn cpu_shares(places: &[&Place], option: &str) -> String {
    let mut by_share = BTreeMap::<u64, Vec<&str>>::new();
    for place in places {
        let share =
            place.gpu_shapes.iter().map(|shape| u64::from(shape.cpus).div_ceil(shape.all_gpus())).max();
        by_share.entry(share.unwrap_or(1)).or_default().push(&place.partition.name);
    }
    let section = |(share, names): (u64, Vec<&str>)| {
        let name = format!("{share}-cpus-per-gpu");
        format!(
            "\n# These nodes have up to {share} CPUs per GPU. A job that takes more strands other GPUs.\n\
             [[rule]]\nname = \"{name}\"\nuse = \"max-per-gpu\"\npartitions = {}\ncpus = {share}\n\n{}\n{}",
            list(&names),
            test(&in_partition(names[0], &format!("{option}1 --cpus-per-task={}", share + 1)), Some(&name)),
            test(&in_partition(names[0], &format!("{option}1 --cpus-per-task={share}")), None),
        )
    };
    by_share.into_iter().map(section).collect()
}

fn gpu_types(places: &[Place], option: &str) -> String {
    let mut homes = BTreeMap::new();
    for place in places.iter().filter(|place| place.partition.diverted_to.is_none()) {
        for gpu_type in
            place.gpu_shapes.iter().flat_map(|shape| &shape.gpus).filter_map(|gpus| gpus.model.as_deref())
        {
            homes.entry(gpu_type).or_insert(place.partition.name.as_str());
        }
    }
    let Some(last) = homes.keys().next_back() else { return String::new() };
    let test = |(gpu_type, home): (&&str, &&str)| {
        test(&in_partition(home, &format!("{option}{gpu_type}:1 --cpus-per-task=1")), None)
    };
    format!(
        "\n# To keep a GPU type for some people, take the # off these lines and name their Unix group.\n\
         # [[rule]]\n# use = \"restrict-gpu-type\"\n# types = {}\n# groups = [\"gpu-users\"]\n\n\
         # Until then, anyone may ask for any type.\n{}",
        list(&[last]),
        homes.iter().map(test).collect::<Vec<_>>().join("\n"),
    )
}

/// Where `make install` puts the schema, from the command's directory.
const SCHEMA: &str = "../share/gresgate/gresgate.schema.json";

const TAIL: &str = r#"
# A rule of your own has a condition, and refuses (deny), warns (warn) or rewrites (default, set).
# [[rule]]
# name = "short-by-default"
# when = "job.gpus.min > 0"
# default.time_limit = "4:00:00"
"#;

impl Place<'_> {
    fn hardware(&self) -> String {
        let describe = |shape: &&Shape| {
            let types = shape
                .gpus
                .iter()
                .map(|gpus| format!("{} {}", gpus.count, gpus.model.as_deref().unwrap_or("untyped")));
            types.collect::<Vec<_>>().join(" + ")
        };
        let mut kinds: BTreeSet<_> = self.gpu_shapes.iter().map(describe).collect();
        if self.gpu_shapes.len() < self.partition.shapes.len() || kinds.is_empty() {
            kinds.insert("none".into());
        }
        Vec::from_iter(kinds).join(", or ")
    }
}

fn in_partition(name: &str, options: &str) -> String {
    format!("{} {options}", sbatch::quoted(&[format!("--partition={name}")]))
}

/// A case that `refused_by` must refuse, or else one that must be accepted.
fn test(sbatch: &str, refused_by: Option<&str>) -> String {
    let expect = refused_by
        .map_or("expect = \"accept\"".into(), |rule| format!("expect = \"reject\"\nrule = \"{rule}\""));
    format!("[[test]]\nsbatch = {}\n{expect}\n", toml::Value::from(sbatch))
}

fn list(names: &[&str]) -> toml::Value {
    names.to_vec().into()
}

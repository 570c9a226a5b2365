//! Makes up requests at and beside the values that a script and a policy speak of.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::SignedDuration;

use super::literals::{Found, Literals};
use super::options::{DIALS, Dial, GPU_FORMS, GPU_NAMES, Takes};
use crate::cluster::Cluster;
use crate::conf::Conf;
use crate::policy::Client;
use crate::sandbox::client::Request;
use crate::simulate::cases::gpu_types;
use crate::simulate::scenario::Scenario;
use crate::simulate::test_user::{Description, TestUser};
use crate::slurm::release::GRES_PREFIX;

/// A request as options, and as words that start with `@`.
pub type Words = Vec<String>;

/// `count` requests, always the same ones. The plain ones come first.
pub fn generate(literals: &Literals, cluster: &Cluster, count: usize) -> Vec<Words> {
    let mut rng = Rng::with_seed(1);
    let places: Vec<Words> = [vec![]]
        .into_iter()
        .chain(cluster.partitions.iter().map(|each| vec![format!("--partition={}", each.name)]))
        .collect();
    let dials = DIALS.iter().filter(|dial| literals.has_any(dial.names));
    let values = Vec::from_iter(dials.map(|dial| settings(dial, literals)));
    let [near, far] = [0, 1].map(|at| Vec::from_iter(values.iter().flat_map(|found| found[at].clone())));
    let gpus = gpu_requests(literals, cluster, &mut rng);

    let mut singles = places.clone();
    singles.extend(gpus.iter().take(3 * GPU_FORMS.len()).cloned());
    singles.extend(near.iter().map(|word| vec![word.clone()]));
    let mut remote = Vec::from_iter(far.iter().map(|word| vec![word.clone()]));
    let mut placed =
        Vec::from_iter(gpus.iter().flat_map(|gpus| places.iter().map(|place| [&place[..], gpus].concat())));
    rng.shuffle(&mut remote);
    rng.shuffle(&mut placed);

    let always = Vec::from_iter(
        DIALS
            .iter()
            .filter(|dial| dial.start == "--time=" || dial.start == "@client=")
            .map(|dial| settings(dial, literals)),
    );
    let mixed = std::iter::repeat_with(|| {
        let mut words = rng.choice(&places).cloned().unwrap_or_default();
        words.extend(rng.bool().then(|| rng.choice(&gpus).cloned()).flatten().unwrap_or_default());
        for _ in 0..rng.usize(1..=4) {
            let found = if values.is_empty() || rng.u8(..10) == 0 { &always } else { &values };
            let choices = rng.choice(found).map(|found| &found[usize::from(rng.u8(..4) == 0)]);
            words.extend(
                choices
                    .and_then(|choices| rng.choice(choices))
                    .filter(|word| goes_with(word, &words))
                    .cloned(),
            );
        }
        words
    });
    // Each kind gets its share, however many there are of another.
    let planned = singles
        .into_iter()
        .take(count / 2)
        .chain(remote.into_iter().take(count * 2 / 5))
        .chain(placed.into_iter().take(count / 5));
    let mut seen = BTreeSet::new();
    planned
        .take(count * 4 / 5)
        .chain(mixed.take(count * 50))
        .filter(|words| seen.insert(words.clone()))
        .take(count)
        .collect()
}

/// Clients refuse two options of a kind, and the later of a repeated one wins.
fn goes_with(word: &str, others: &[String]) -> bool {
    let kind = |word: &str| {
        word.split('=')
            .next()
            .unwrap_or_default()
            .replace("-per-cpu", "")
            .replace("-per-gpu", "")
            .replace("-per-task", "")
    };
    others.iter().all(|other| kind(other) != kind(word))
}

fn settings(dial: &Dial, literals: &Literals) -> Found<String> {
    let [near, far] = match dial.takes {
        Takes::OneOf(words) => [words.iter().map(|&word| word.to_owned()).collect(), BTreeSet::new()],
        Takes::Number(least, most) => {
            let [mut near, far] = literals.numbers(dial.names);
            near.extend([least, 30].into_iter().filter(|_| least > 0 || dial.start != "@uid="));
            let within =
                |numbers: BTreeSet<u64>| numbers.into_iter().filter(|number| (least..=most).contains(number));
            [near, far].map(|numbers| within(beside(&numbers)).map(|number| number.to_string()).collect())
        }
        Takes::Text => {
            let [near, mut far] = literals.strings(dial.names);
            far.extend(
                near.iter().flat_map(|text| [format!("{text}1"), format!("x{text}"), text.to_uppercase()]),
            );
            [near.into_iter().chain(["other".into()]).collect(), far]
        }
    };
    // Slurm's client would look for a file, or for a directory from its own.
    let is_usable =
        |value: &String| !(value.contains('/') && matches!(dial.start, "--nodelist=" | "--exclude="));
    [near, far].map(|values| {
        values.into_iter().filter(is_usable).map(|value| format!("{}{value}", dial.start)).collect()
    })
}

fn beside(numbers: &BTreeSet<u64>) -> BTreeSet<u64> {
    numbers.iter().flat_map(|&number| [number.saturating_sub(1), number, number.saturating_add(1)]).collect()
}

/// The first have each form with the fewest and the most GPUs, and with a type.
fn gpu_requests(literals: &Literals, cluster: &Cluster, rng: &mut Rng) -> Vec<Words> {
    let most = cluster.shapes.iter().map(|shape| shape.all_gpus()).max().unwrap_or(0).max(1);
    let written = literals.numbers(GPU_NAMES).into_iter().flatten().filter(|&count| count <= 8 * most);
    let counts =
        Vec::from_iter(beside(&written.chain([1, most]).collect()).into_iter().filter(|&count| count > 0));
    let is_name = |name: &String| {
        name.starts_with(char::is_alphabetic) && !name.contains([':', ' ', '/', '=']) && name != "gpu"
    };
    let [named, _] = literals.strings(GPU_NAMES);
    let types = gpu_types(cluster).into_iter().map(String::from).chain(named.into_iter().filter(is_name));
    let types = Vec::from_iter(types.map(|name| name + ":"));
    let request = |form: &[&str], gpus: &str| {
        Vec::from_iter(form.iter().map(|word| word.replace("gres/", GRES_PREFIX).replace("{}", gpus)))
    };
    let edges = [
        "1".into(),
        counts.last().unwrap_or(&1).to_string(),
        format!("{}1", types.first().map_or("", String::as_str)),
    ];
    let mut all = Vec::from_iter(edges.iter().flat_map(|gpus| GPU_FORMS.map(|form| request(form, gpus))));
    for kind in [String::new()].iter().chain(&types) {
        for count in &counts {
            let forms = if kind.is_empty() {
                GPU_FORMS.to_vec()
            } else {
                vec![GPU_FORMS[0], GPU_FORMS[rng.usize(1..GPU_FORMS.len())]]
            };
            all.extend(forms.iter().map(|form| request(form, &format!("{kind}{count}"))));
        }
    }
    all
}

pub fn scenario(words: &[String], site: &Conf) -> Scenario {
    let given = |key: &str| {
        words.iter().find_map(|word| word.strip_prefix('@')?.strip_prefix(key)?.strip_prefix('='))
    };
    let number = |key| given(key).and_then(|number| number.parse::<u32>().ok());
    let groups = Vec::from_iter(given("group").map(String::from));
    let [account, qos] = ["account", "qos"].map(|key| given(key).map(str::to_ascii_lowercase));
    let name = if number("uid") == Some(0) { Some("root") } else { given("user") };
    let description = Description {
        user: name,
        groups: &groups,
        default_account: account.as_deref(),
        default_qos: qos.as_deref(),
    };
    let mut user = TestUser::new(&description, site);
    user.uid = number("uid").unwrap_or(user.uid);
    let hours = number("hour").map_or(0, |hour| i64::from(hour) - i64::from(user.now.local().hour()));
    user.now.time += SignedDuration::from_hours(hours + 24 * i64::from(number("day").unwrap_or(0)));
    let client = if given("client").is_some() { Client::Srun } else { Client::Sbatch };
    let options = words
        .iter()
        .filter(|word| !word.starts_with('@'))
        .cloned()
        .chain((client == Client::Srun).then(|| "true".into()));
    let request = Request {
        script: given("script").map(|line| format!("#!/bin/sh\n{line}\n")),
        environment: given("variable")
            .filter(|name| !name.contains('='))
            .map(|name| (name.into(), "1".into()))
            .into_iter()
            .collect(),
        ..Request::new(client, options)
    };
    Scenario { request, update: vec![], user }
}

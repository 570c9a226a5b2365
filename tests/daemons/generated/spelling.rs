//! Fills in the templates from which requests and clusters are made up.

use fastrand::Rng;

/// Up to one choice from each row, which has its chance.
pub type Menu = [(f32, &'static [&'static str])];

pub fn pick(random: &mut Rng, menu: &Menu) -> String {
    let mut picked = Vec::new();
    for (chance, choices) in menu {
        if random.f32() < *chance {
            picked.push(*random.choice(*choices).unwrap());
        }
    }
    spell(random, &picked.join(" "))
}

/// `<a;b>` stands for one of its parts, `#` for a small number, and `%` for GPUs of some type.
pub fn spell(random: &mut Rng, template: &str) -> String {
    let mut parts = template.split(['<', '>']);
    let mut chosen = String::new();
    while let Some(fixed) = parts.next() {
        chosen += fixed;
        chosen +=
            parts.next().map_or("", |choices| random.choice(Vec::from_iter(choices.split(';'))).unwrap());
    }
    let spell = |c| match c {
        '#' => random.choice(["1", "1", "2", "2", "3", "4"]).unwrap().into(),
        '%' => random.choice(["1", "2", "3", "4", "a100:1", "a100:2", "h100:1", "h100:2"]).unwrap().into(),
        _ => c.to_string(),
    };
    chosen.chars().map(spell).collect()
}

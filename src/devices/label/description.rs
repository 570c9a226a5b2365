//! What a type, or the driver's name for a card, says about the card.

/// Words that stand before a model number and are no part of it, in the order that they are tried.
const BRANDS: [&str; 19] = [
    "nvidia", "nv", "tesla", "quadro", "geforce", "rtx", "gtx", "gt", "pro", "server", "ada", "amd",
    "instinct", "radeon", "rx", "dgx", "hgx", "gpu", "mig",
];

/// Each generation, with the letter that starts its model numbers.
const GENERATIONS: [(&str, &str); 9] = [
    ("kepler", "k"),
    ("maxwell", "m"),
    ("pascal", "p"),
    ("volta", "v"),
    ("turing", "t"),
    ("ampere", "a"),
    ("lovelace", "l"),
    ("hopper", "h"),
    ("blackwell", "b"),
];

/// A short number after a letter is as likely a count or a size, as in `g2` and `v32`. These are models.
const SHORT_MODELS: [&str; 27] = [
    "k10", "k20", "k40", "k80", "m10", "m40", "m60", "p4", "p40", "t4", "a2", "a10", "a16", "a30", "a40",
    "l2", "l4", "l20", "l40", "h20", "b30", "b40", "gb10", "mi8", "mi25", "mi50", "mi60",
];

/// A model number, such as the `l40s` of `NVIDIA L40S`.
#[derive(Debug, PartialEq)]
pub struct Model {
    /// Empty for `RTX 3090`.
    pub series: String,
    pub number: u64,
    /// The letters that touch the number.
    pub suffix: String,
}

/// The size of a MIG slice, such as `3g.20gb`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Profile {
    pub slices: u64,
    pub gigabytes: u64,
}

#[derive(Debug, Default)]
pub struct Description {
    /// The runs of letters and of digits, but for those of the profile.
    pub words: Vec<String>,
    pub models: Vec<Model>,
    pub profile: Option<Profile>,
    /// A number with `gb` or `g`.
    pub gigabytes: Option<u64>,
    /// A number with no unit, straight after the model.
    pub bare_number: Option<u64>,
}

/// A run of letters or of digits.
#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    /// No separator parts it from the token before.
    is_joined: bool,
}

impl Description {
    pub fn parse(text: &str) -> Self {
        let text = text.to_ascii_lowercase();
        let mut tokens = tokens(&text);
        let profile = take_profile(&mut tokens);
        let words = tokens.iter().map(|token| token.text.into()).collect();
        let mut description = Self { words, profile, ..Self::default() };
        let mut model_end = None;
        for (at, token) in tokens.iter().enumerate() {
            let Ok(number) = token.text.parse::<u64>() else { continue };
            let after = tokens.get(at + 1).filter(|next| next.is_joined).map_or("", |next| next.text);
            if let Some((model, size)) = model(&tokens[..at], token, after) {
                description.models.push(model);
                description.gigabytes = size.or(description.gigabytes);
                model_end = Some(at + usize::from(!after.is_empty()));
            } else if ["gb", "gib"].contains(&after) || after == "g" && number >= 10 {
                description.gigabytes = description.gigabytes.or(Some(number));
            } else if after.is_empty() && model_end.is_some_and(|end| end + 1 == at) {
                description.bare_number = Some(number);
            }
        }
        description
    }

    /// Whether one of the words is `word`, alone or joined to brands, as `ada` is in `rtxada`.
    pub fn has(&self, word: &str) -> bool {
        self.words
            .iter()
            .any(|own| own.strip_suffix(word).is_some_and(|rest| without_brands(rest).is_empty()))
    }

    /// The letters of the generations that it spells out.
    pub fn named_generations(&self) -> Vec<&'static str> {
        let is_named = |name| self.words.iter().any(|word| word.contains(name));
        let named = GENERATIONS.iter().filter(|(name, _)| is_named(*name)).map(|&(_, letter)| letter);
        named.chain(self.has("ada").then_some("l")).collect()
    }

    /// For the name of an NVIDIA card, the letter of its generation.
    pub fn generation(&self) -> Option<&str> {
        let by_number = || {
            let model = self.models.first().filter(|_| !self.has("amd") && !self.has("radeon"))?;
            match (model.series.trim_start_matches('g'), model.number / 100) {
                ("", _) if self.has("quadro") => Some("t"),
                ("", _) if self.has("pro") => Some("b"),
                ("", _) if !self.has("geforce") => None,
                ("", 9) => Some("m"),
                ("", 10) => Some("p"),
                ("", 16 | 20) => Some("t"),
                ("", 30) => Some("a"),
                ("", 40) => Some("l"),
                ("", 50) => Some("b"),
                (series, _) => GENERATIONS.iter().map(|&(_, letter)| letter).find(|&letter| letter == series),
            }
        };
        self.named_generations().first().copied().or_else(by_number)
    }

    /// The words that are not the maker's or a brand's.
    pub fn own_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(|word| without_brands(word)).filter(|word| !word.is_empty())
    }
}

fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    for mut word in text.split(|c: char| !c.is_ascii_alphanumeric()) {
        let mut is_joined = false;
        while let Some(first) = word.chars().next() {
            let end = word.find(|c: char| c.is_ascii_digit() != first.is_ascii_digit()).unwrap_or(word.len());
            tokens.push(Token { text: &word[..end], is_joined });
            (word, is_joined) = (&word[end..], true);
        }
    }
    tokens
}

/// Removes `3g.20gb`, also as `3g20gb` or `3g_20`, from `tokens`.
fn take_profile(tokens: &mut Vec<Token>) -> Option<Profile> {
    let profile = |at: usize| {
        let [slices, unit, size, ..] = &tokens[at..] else { return None };
        // In t4g-16gb, the 4 belongs to the model.
        let stands_alone = !slices.is_joined || at > 0 && tokens[at - 1].text.len() > 1;
        let slices = slices.text.parse().ok().filter(|slices| (1..=8).contains(slices))?;
        let gigabytes = size.text.parse().ok().filter(|_| stands_alone && unit.text == "g")?;
        Some((at, Profile { slices, gigabytes }))
    };
    let (at, profile) = (0..tokens.len()).find_map(profile)?;
    // What follows is its unit and its options, such as +me.
    tokens.truncate(at);
    Some(profile)
}

/// The model that `digits` is the number of, and the memory size if that runs on, as in `a10080gb`.
fn model(before: &[Token], digits: &Token, suffix: &str) -> Option<(Model, Option<u64>)> {
    // Letters that touch an earlier number are its suffix, unless they touch this one too.
    let letters = before.last().filter(|last| digits.is_joined || !last.is_joined);
    let letters = letters.map_or("", |last| last.text.trim_matches(|c: char| c.is_ascii_digit()));
    let series = without_brands(letters);
    let is_lettered =
        ["gh", "gb", "mi", "w"].contains(&series) || GENERATIONS.iter().any(|(_, own)| *own == series);
    let length = match digits.text.len() {
        5 if is_lettered => 3,
        6 => 4,
        length => length,
    };
    let (number, size) = digits.text.split_at(length);
    let (number, size) = (number.parse::<u64>().ok()?, size.parse().ok());
    let is_geforce =
        matches!((number / 100, number % 100), (10 | 16 | 20 | 30 | 40 | 50, 50 | 60 | 70 | 80 | 90));
    let is_model = match series {
        _ if size.is_none() && suffix == "gb" => false,
        "mi" if number >= 100 => true,
        // In a40g it may be a size, but the A10G and the T4G exist.
        _ if is_lettered && number < 100 => {
            SHORT_MODELS.contains(&format!("{series}{number}").as_str()) && (suffix != "g" || number <= 10)
        }
        _ if is_lettered => number.is_multiple_of(10),
        "" if ["rtx", "gt", "quadro", "geforce", "rx"].iter().any(|brand| letters.contains(brand)) => {
            number >= 600 && number.is_multiple_of(10)
        }
        "" if letters == "pro" => number >= 2000 && number.is_multiple_of(500),
        _ => is_geforce && (series.is_empty() || !digits.is_joined),
    };
    let series = if is_lettered { series } else { "" };
    let suffix = if size.is_some() { "" } else { suffix };
    is_model.then(|| (Model { series: series.into(), number, suffix: suffix.into() }, size))
}

fn without_brands(mut word: &str) -> &str {
    while let Some(rest) = BRANDS.iter().find_map(|brand| word.strip_prefix(brand)) {
        word = rest;
    }
    word
}

//! Every subcommand, option and value that the released `--help` offered is still there.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use regex::Regex;

use super::files;

#[test]
fn every_released_command_line_is_still_offered() {
    let pages = fs::read_to_string(files::path("help.txt")).unwrap();
    let mut lost = Vec::new();
    for page in pages.split("$ gresgate ").skip(1) {
        let (arguments, released) = page.split_once('\n').unwrap();
        let ran = Command::new(env!("CARGO_BIN_EXE_gresgate")).args(arguments.split(' ')).output().unwrap();
        let today = String::from_utf8(ran.stdout).unwrap();
        lost.extend(losses(released, &today).iter().map(|loss| format!("gresgate {arguments}: {loss}")));
    }
    assert!(lost.is_empty(), "{}", lost.join("\n"));
}

#[test]
fn only_additions_and_new_wording_pass() {
    let released = "Usage: g [OPTIONS] <NODE> [LOG]...\n\nCommands:\n  fold  Fold\n\nOptions:\n  \
                    -p, --part <NAME>...  Where\n      --by <BY>  How [possible values: user, account]\n";
    for (old, new) in [
        ("Where", "Elsewhere\n      --new <N>  More"),
        ("<NODE>", "[HOST]"),
        ("user, ", "qos, user, "),
        (
            " [possible values: user, account]",
            "\n          Possible values:\n          - user: U\n          - account",
        ),
    ] {
        assert_eq!(losses(released, &released.replace(old, new)), [""; 0], "{new}");
    }
    for (old, new) in [
        ("fold ", "join "),
        ("-p,", "   "),
        ("--part", "--partition"),
        ("<NAME>...", "<NAME>"),
        (" <BY>", ""),
        ("user, ", ""),
        ("[LOG]...", "[LOG]"),
        ("[OPTIONS]", "[OPTIONS] --by <BY>"),
    ] {
        assert_ne!(losses(released, &released.replace(old, new)), [""; 0], "{old}");
    }
}

fn losses(released: &str, today: &str) -> Vec<String> {
    let required = |page| usage(page).iter().filter(|word| word.starts_with('<')).count();
    let stricter = (required(today) > required(released)).then(|| "more arguments are required".into());
    offers(released)
        .difference(&offers(today))
        .map(|offer| format!("{offer} is gone"))
        .chain(stricter)
        .collect()
}

/// The arguments of the first `Usage:` line.
fn usage(page: &str) -> Vec<&str> {
    let line = page.lines().find(|line| line.starts_with("Usage: ")).unwrap_or_default();
    line.split(' ')
        .filter(|word| word.starts_with(['<', '[']) && !["[OPTIONS]", "[--"].contains(word))
        .collect()
}

fn offers(page: &str) -> BTreeSet<String> {
    let mut offers = BTreeSet::new();
    for (index, word) in usage(page).iter().enumerate() {
        offers.insert(format!("argument {}", index + 1));
        offers.extend(word.contains("...").then(|| format!("repeating argument {}", index + 1)));
    }
    let commands =
        page.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = commands
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !name.is_empty());
    offers.extend(commands.map(|name| format!("the subcommand {name}")));

    let option = Regex::new(r"(?m)^  (?:(-\w), |    )(--[\w-]+)( <[^>]+>)?(\.\.\.)?").unwrap();
    let values = Regex::new(r"\[possible\s+values:([^\]]+)\]|(?m)^ +- ([\w-]+)").unwrap();
    for (found, about) in option.captures_iter(page).zip(option.split(page).skip(1)) {
        let name = format!("{}{}", &found[2], found.get(3).map_or("", |_| " VALUE"));
        offers.extend(found.get(1).map(|short| format!("{} for {name}", short.as_str())));
        offers.extend(found.get(4).map(|_| format!("{name}...")));
        let listed = values.captures_iter(about).filter_map(|found| found.get(1).or(found.get(2)));
        offers.extend(
            listed
                .flat_map(|list| list.as_str().split(','))
                .map(|value| format!("{} {}", &found[2], value.trim())),
        );
        offers.insert(name);
    }
    offers
}

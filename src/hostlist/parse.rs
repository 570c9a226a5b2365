//! The grammar of a node list.

use nom::bytes::complete::{take_till, take_while};
use nom::character::complete::{char, digit1};
use nom::combinator::{cut, opt};
use nom::error::{ErrorKind, ParseError};
use nom::sequence::preceded;
use nom::{Finish, Offset, Parser};

use super::error::{Cause, Error, MAX_HOSTS, MAX_NAME};
use super::pattern::{Bracket, Pattern};

/// What is wrong, and the text from there on.
struct Stop<'a>(&'a str, Cause);

impl<'a> ParseError<&'a str> for Stop<'a> {
    // `digit1` is the only one of nom's parsers whose failure is not recovered from.
    fn from_error_kind(input: &'a str, _: ErrorKind) -> Self {
        Self(input, Cause::NoNumber)
    }

    fn append(_: &'a str, _: ErrorKind, other: Self) -> Self {
        other
    }
}

type Parsed<'a, T> = nom::IResult<&'a str, T, Stop<'a>>;

fn stop<T>(at: &str, cause: Cause) -> Parsed<'_, T> {
    Err(nom::Err::Failure(Stop(at, cause)))
}

pub fn list(text: &str) -> Result<Vec<Pattern>, Error> {
    let parsed = patterns(text).finish();
    parsed.map(|(_, list)| list).map_err(|Stop(at, cause)| Error { offset: text.offset(at), cause })
}

fn separates(c: char) -> bool {
    matches!(c, ',' | ' ' | '\t' | '\n' | '\r')
}

fn patterns(mut input: &str) -> Parsed<'_, Vec<Pattern>> {
    let (mut list, mut hosts) = (Vec::new(), 0);
    loop {
        (input, _) = take_while(separates)(input)?;
        if input.is_empty() {
            return Ok((input, list));
        }
        let (rest, pattern) = pattern(input)?;
        hosts += pattern.len;
        if hosts > MAX_HOSTS {
            return stop(input, Cause::TooMany);
        }
        list.push(pattern);
        input = rest;
    }
}

fn pattern(start: &str) -> Parsed<'_, Pattern> {
    let (mut input, mut brackets) = (start, Vec::new());
    let (mut hosts, mut bytes) = (1_usize, 0);
    loop {
        let (rest, text) =
            take_till(|c: char| separates(c) || c == '[' || c == ']' || c.is_control())(input)?;
        if bytes + text.len() > MAX_NAME {
            return stop(start, Cause::TooLong);
        }
        match rest.chars().next() {
            Some('[') => {}
            Some(c) if !separates(c) => return stop(rest, Cause::InName(c)),
            _ => return Ok((rest, Pattern::new(brackets, text))),
        }
        let (rest, bracket) = bracket(text, rest)?;
        hosts = hosts.saturating_mul(bracket.len);
        if hosts > MAX_HOSTS {
            return stop(start, Cause::TooMany);
        }
        bytes += bracket.longest();
        brackets.push(bracket);
        input = rest;
    }
}

fn bracket<'a>(prefix: &str, open: &'a str) -> Parsed<'a, Bracket> {
    let mut bracket = Bracket::new(prefix);
    let (mut input, _) = char('[')(open)?;
    loop {
        let (rest, ((first, width), last)) = (number, opt(preceded(char('-'), cut(number)))).parse(input)?;
        let last = last.map_or(first, |(last, _)| last);
        if last < first {
            return stop(input, Cause::Backwards);
        }
        bracket.push(first, last, width);
        if bracket.len > MAX_HOSTS {
            return stop(input, Cause::TooMany);
        }
        match rest.split_at_checked(1) {
            Some((",", rest)) => input = rest,
            Some(("]", rest)) => return Ok((rest, bracket)),
            _ if rest.is_empty() => return stop(open, Cause::Unclosed),
            _ => return stop(rest, Cause::InBracket),
        }
    }
}

/// A number, and how many digits it was written with.
fn number(input: &str) -> Parsed<'_, (u64, usize)> {
    let (rest, digits) = digit1(input)?;
    digits
        .parse()
        .map_or_else(|_| stop(input, Cause::HugeNumber), |number| Ok((rest, (number, digits.len()))))
}

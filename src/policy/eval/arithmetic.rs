//! Arithmetic that fails instead of wrapping.

use super::program::{Operator, Rounding};
use crate::policy::value::{Evaluated, failure};

pub fn ints(operator: Operator, a: i64, b: i64) -> Evaluated<i64> {
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide(_) | Operator::Remainder if b == 0 => return Err(failure("it divides by zero")),
        Operator::Divide(rounding) => divide(a, b, rounding),
        Operator::Remainder => a.checked_rem(b),
    };
    result.ok_or_else(|| failure("a number is too large"))
}

fn divide(a: i64, b: i64, rounding: Rounding) -> Option<i64> {
    let (quotient, remainder) = (a.checked_div(b)?, a % b);
    let sign = remainder.signum() * b.signum();
    let away = match rounding {
        Rounding::TowardZero => false,
        Rounding::Down => sign < 0,
        Rounding::Up => sign > 0,
        Rounding::Nearest => remainder.unsigned_abs() >= b.unsigned_abs().div_ceil(2),
    };
    Some(quotient + if away { sign } else { 0 })
}

pub fn reals(operator: Operator, a: f64, b: f64) -> Evaluated<f64> {
    let result = match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide(_) | Operator::Remainder if b == 0.0 => return Err(failure("it divides by zero")),
        Operator::Divide(_) => a / b,
        Operator::Remainder => a % b,
    };
    Some(result).filter(|result| result.is_finite()).ok_or_else(|| failure("a number is too large"))
}

pub fn round(number: f64, rounding: Rounding) -> Evaluated<i64> {
    let whole = match rounding {
        Rounding::TowardZero => number.trunc(),
        Rounding::Down => number.floor(),
        Rounding::Up => number.ceil(),
        Rounding::Nearest => number.round(),
    };
    if whole.abs() < i64::MAX as f64 { Ok(whole as i64) } else { Err(failure("a number is too large")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_division_rounds_as_real_division_does() {
        for rounding in [Rounding::TowardZero, Rounding::Down, Rounding::Up, Rounding::Nearest] {
            for (a, b) in (-12..=12).flat_map(|a| [-4, -3, -1, 1, 2, 5].map(|b| (a, b))) {
                let real = round(a as f64 / b as f64, rounding);
                assert_eq!(ints(Operator::Divide(rounding), a, b), real, "{a} / {b} {rounding:?}");
            }
        }
    }
}

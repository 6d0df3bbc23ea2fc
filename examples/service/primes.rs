//! The serial arithmetic of the service.

use std::ops::Range;

/// Numbers to test without forking again: a few milliseconds of work at most.
const LEAF_LEN: u32 = 500;

/// Returns the two halves, or `None` if `numbers` is short enough to count serially.
pub fn split_range(numbers: &Range<u32>) -> Option<(Range<u32>, Range<u32>)> {
    let Range { start, end } = *numbers;
    let middle = start.midpoint(end);
    (end - start > LEAF_LEN).then_some((start..middle, middle..end))
}

pub fn count_serially(numbers: Range<u32>) -> usize {
    numbers.filter(|&number| is_prime(number)).count()
}

pub fn is_prime(number: u32) -> bool {
    number > 1 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

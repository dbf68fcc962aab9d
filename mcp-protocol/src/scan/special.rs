//! Finds the *special* bytes of a string: quotes, backslashes and control characters.

fn is_special(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < 0x20)
}

/// The place of the next special byte, or else the end.
#[inline(always)]
pub(super) fn plain_until(text: &[u8], mut at: usize) -> usize {
    while let Some(word) = text.get(at..at.wrapping_add(8)) {
        match special_bytes(word.try_into().expect("it has eight bytes")) {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    plain_until_in_tail(text, at)
}

#[inline(never)]
fn plain_until_in_tail(text: &[u8], at: usize) -> usize {
    let rest = text.get(at..).unwrap_or_default();
    at + rest.iter().position(|byte| is_special(*byte)).unwrap_or(rest.len())
}

/// Tests eight bytes at once. In the result, the lowest set bit is in the first special byte.
/// Later bytes may have a bit set by mistake.
#[inline(always)]
fn special_bytes(word: [u8; 8]) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let word = u64::from_le_bytes(word);
    // Subtracting `n` from a byte below `n` sets its high bit. Flipping bit 1 first turns a quote
    // (0x22) into 0x20, so one subtraction of 0x21 finds both quotes and control characters.
    let quote_or_control = (word ^ (ONES * 0x02)).wrapping_sub(ONES * 0x21);
    let backslash = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
    (quote_or_control | backslash) & !word & (ONES * 0x80)
}

/// A bit for each special byte of a block, with the lowest bit for the first byte. It is written so
/// that the compiler uses vector instructions.
#[inline(never)]
pub(super) fn specials_in_block(block: &[u8; 64]) -> u64 {
    let flags: [u8; 64] = std::array::from_fn(|at| is_special(block[at]).into());
    // The product has the lowest bit of each of the eight bytes in its top byte.
    let packed =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |found, eight| found << 8 | packed(eight))
}

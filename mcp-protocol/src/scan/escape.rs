//! Writes a string.

use super::special::{plain_until, specials_in_block};

const BLOCK: usize = 64;
/// Holds a block in which every byte became an escape of six. It is a power of two, so that taking
/// a place modulo this costs less than the bounds check that it saves.
const ESCAPED_BLOCK: usize = 512;

/// Appends `text` as a JSON string, exactly as serde_json would.
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    let mut rest = text.as_bytes();
    out.push(b'"');
    if rest.len() >= 2 * BLOCK {
        rest = write_blocks(out, rest);
    }
    loop {
        let (plain, more) = rest.split_at(plain_until(rest, 0));
        out.extend_from_slice(plain);
        let [special, more @ ..] = more else { break };
        let (escape, length) = &ESCAPES[usize::from(*special)];
        out.extend_from_slice(&escape[..*length]);
        rest = more;
    }
    out.push(b'"');
}

/// Writes whole blocks for as long as another block follows, and gives back the rest.
///
/// A copy of a fixed length is quicker than one of just enough. So after each escape the next 64
/// bytes are copied, and whatever is written next overwrites the excess.
fn write_blocks<'a>(out: &mut Vec<u8>, mut rest: &'a [u8]) -> &'a [u8] {
    let mut written = [0; ESCAPED_BLOCK + BLOCK];
    while let Some(text) = rest.first_chunk::<{ 2 * BLOCK }>() {
        let block: &[u8; BLOCK] = text.first_chunk().expect("it has two blocks");
        written[..BLOCK].copy_from_slice(block);
        // `added` is how much longer the escapes have made this block so far.
        let (mut specials, mut added) = (specials_in_block(block), 0);
        while specials != 0 {
            let at = specials.trailing_zeros() as usize % BLOCK;
            let (escape, length) = &ESCAPES[usize::from(text[at]) % ESCAPES.len()];
            written[(at + added) % ESCAPED_BLOCK..][..escape.len()].copy_from_slice(escape);
            added += length - 1;
            let following = &text[at + 1..][..BLOCK];
            written[(at + added + 1) % ESCAPED_BLOCK..][..BLOCK].copy_from_slice(following);
            specials &= specials - 1;
        }
        out.extend_from_slice(&written[..BLOCK + added]);
        rest = &rest[BLOCK..];
    }
    rest
}

/// The escape of each special byte, and its length: 2 for the likes of `\n`, and 6 for `\u0000`.
static ESCAPES: [([u8; 6], usize); 128] = {
    let (mut table, mut byte) = ([([0; 6], 0); 128], 0);
    while byte < 128 {
        // What follows the backslash: a letter for a control character, and else the byte itself.
        let letter = if byte < 32 { b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"[byte] } else { byte as u8 };
        let [high, low] = [b"01234567"[byte >> 4], b"0123456789abcdef"[byte & 15]];
        table[byte] = ([b'\\', letter, b'0', b'0', high, low], if letter == b'u' { 6 } else { 2 });
        byte += 1;
    }
    table
};

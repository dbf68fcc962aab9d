//! Percent-decoding that remembers which characters can act as delimiters.

use percent_encoding::percent_decode_str;

/// One decoded character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    /// Punctuation that was written unencoded, and so may divide a URI.
    Mark(char),
    /// Anything else. `é` equals `%C3%A9`, while `/` differs from `%2F`.
    Text(char),
}

/// RFC 3986's reserved characters, and the two others that templates put between variables.
const MARKS: &str = ":/?#[]@!$&'()*+,;=.-";

impl Token {
    pub(super) fn is_one_of(self, marks: &str) -> bool {
        matches!(self, Self::Mark(mark) if marks.contains(mark))
    }
}

/// Decodes `text`, unless its escapes are not UTF-8.
pub(super) fn decode(text: &str) -> Option<Vec<Token>> {
    let is_mark = |character| MARKS.contains(character);
    let mut tokens = Vec::with_capacity(text.len());
    for piece in text.split_inclusive(is_mark) {
        let (plain, mark) = piece.split_at(piece.trim_end_matches(is_mark).len());
        tokens.extend(percent_decode_str(plain).decode_utf8().ok()?.chars().map(Token::Text));
        tokens.extend(mark.chars().map(Token::Mark));
    }
    Some(tokens)
}

pub(super) fn text(tokens: &[Token]) -> String {
    tokens.iter().map(|(Token::Mark(character) | Token::Text(character))| character).collect()
}

//! Reads the parts of a pattern that match one character: literals, escapes and classes.

use std::ops::RangeInclusive;

use super::{
    cursor::{PatternCursor, PatternObjection, Spelling, Syntax},
    unicode,
};

/// The only punctuation that `u` mode allows after a backslash, apart from `-` in a class.
const ESCAPABLE: &str = r"^$\.*+?()[]{}|/";
/// The UTF-16 surrogates. JavaScript's strings can hold them. Rust's cannot, and its engine refuses
/// a pattern that names one.
const SURROGATES: RangeInclusive<u32> = 0xD800..=0xDFFF;

const BAD_NUMBER: PatternObjection = "an escape has a malformed number";

#[derive(Clone, Copy, PartialEq)]
enum ClassContext {
    InClass,
    Outside,
}

enum CharacterItem {
    /// A code point, and its spelling for clients.
    Single(u32, String),
    /// A set of characters such as `\d`, spelt so that it is valid where it was read.
    Set(String),
}

impl PatternCursor<'_> {
    pub(super) fn one_character(&mut self) -> Result<Spelling, PatternObjection> {
        if self.eat(".") {
            return Ok(Spelling::same("."));
        }
        if self.eat("[") {
            return self.class();
        }
        Ok(match self.item(ClassContext::Outside)? {
            CharacterItem::Set(set) => Spelling::same(&set),
            CharacterItem::Single(code, written) => match char::from_u32(code) {
                Some(character) => {
                    Spelling::new(written, literal(character, ClassContext::Outside))
                }
                None => Spelling::new(written, class(false, "")),
            },
        })
    }

    fn class(&mut self) -> Result<Spelling, PatternObjection> {
        let is_negated = self.eat("^");
        let (mut members, mut has_opening_bracket, mut has_difference) =
            (Spelling::default(), false, false);
        // Other engines read the first `]` of `[^]]` as a member. In JavaScript it ends the class.
        let mut takes_bracket = self.syntax == Syntax::Lenient
            && self.rest.strip_prefix(']').is_some_and(has_lone_closing_bracket);
        while std::mem::take(&mut takes_bracket) || !self.eat("]") {
            let before = self.rest;
            members.push(&self.member()?);
            let member = &before[..before.len() - self.rest.len()];
            has_opening_bracket |= member == "[" || member.ends_with("-[");
            has_difference |=
                member.contains("--") || member.ends_with('-') && self.rest.starts_with('-');
        }
        // Rust and Java read `[a-z[0-9]]` and `[\w--\d]` as operations on sets.
        let is_nested = has_opening_bracket && has_lone_closing_bracket(self.rest);
        if self.syntax == Syntax::Lenient && (is_nested || has_difference) {
            return Err("JavaScript has no operations on classes");
        }
        let for_clients = format!("[{}{}]", if is_negated { "^" } else { "" }, members.for_clients);
        Ok(Spelling::new(for_clients, class(is_negated, &members.for_validator)))
    }

    /// One item of a class, or a range.
    fn member(&mut self) -> Result<Spelling, PatternObjection> {
        let alone = |item| match item {
            CharacterItem::Set(set) => Spelling::same(&set),
            CharacterItem::Single(code, written) => Spelling::new(written, range(code, code)),
        };
        let first = self.item(ClassContext::InClass)?;
        if self.rest.starts_with("-]") || !self.eat("-") {
            return Ok(alone(first));
        }
        match (first, self.item(ClassContext::InClass)?) {
            (CharacterItem::Single(low, _), CharacterItem::Single(high, _)) if low > high => {
                Err("a range is out of order")
            }
            (CharacterItem::Single(low, from), CharacterItem::Single(high, to)) => {
                Ok(Spelling::new(format!("{from}-{to}"), range(low, high)))
            }
            // Most engines read the hyphen in `[\w-.]` as itself.
            (first, second) => {
                self.tolerate(r"a `-` beside a class such as `\w` needs a backslash")?;
                let mut members = alone(first);
                members.push(&alone(single('-', ClassContext::InClass)));
                members.push(&alone(second));
                Ok(members)
            }
        }
    }

    fn item(&mut self, context: ClassContext) -> Result<CharacterItem, PatternObjection> {
        if context == ClassContext::InClass
            && self.syntax == Syntax::Lenient
            && let Some((members, rest)) = unicode::posix_class(self.rest)
        {
            self.rest = rest;
            return Ok(CharacterItem::Set(members.to_owned()));
        }
        match (self.next().ok_or("a class is not closed")?, context) {
            ('\\', _) => self.escape(context),
            (']', _) => self.tolerate("it has a lone `]`").map(|()| single(']', context)),
            (brace @ ('{' | '}'), ClassContext::Outside) => {
                self.tolerate("it has a lone brace").map(|()| single(brace, context))
            }
            // A literal hyphen is escaped, so that it cannot form a range with a respelt neighbour.
            ('-', ClassContext::InClass) if !self.rest.starts_with(']') => Ok(single('-', context)),
            (character, _) => Ok(CharacterItem::Single(character.into(), character.into())),
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self, context: ClassContext) -> Result<CharacterItem, PatternObjection> {
        let start = self.rest;
        let code = match self.next().ok_or("it ends in a backslash")? {
            letter @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') => {
                return Ok(CharacterItem::Set(format!(r"\{letter}")));
            }
            letter @ ('p' | 'P') => {
                return Ok(CharacterItem::Set(format!(r"\{letter}{{{}}}", self.property()?)));
            }
            'b' if context == ClassContext::InClass => 0x08,
            't' => 0x09,
            'n' => 0x0A,
            'v' => 0x0B,
            'f' => 0x0C,
            'r' => 0x0D,
            '0' if !self.rest.starts_with(|c: char| c.is_ascii_digit()) => 0,
            'c' => {
                let letter = self.next().filter(char::is_ascii_alphabetic);
                u32::from(letter.ok_or(r"`\c` needs a letter")?) % 32
            }
            'x' if self.eat("{") => {
                self.tolerate(r"JavaScript writes `\u{..}` for `\x{..}`")?;
                let code = self.braced_number()?;
                return Ok(CharacterItem::Single(code, format!(r"\u{{{code:x}}}")));
            }
            'x' => self.digits(2).ok_or(BAD_NUMBER)?,
            'u' if self.eat("{") => self.braced_number()?,
            'u' => self.utf16()?,
            '-' if context == ClassContext::InClass => '-'.into(),
            sign if ESCAPABLE.contains(sign) => sign.into(),
            other if other.is_ascii_alphanumeric() => return Err("JavaScript lacks an escape"),
            other => {
                self.tolerate("a backslash stands before a character that needs none")?;
                return Ok(single(other, context));
            }
        };
        Ok(CharacterItem::Single(code, format!(r"\{}", &start[..start.len() - self.rest.len()])))
    }

    /// The name of a Unicode property, as JavaScript spells it.
    fn property(&mut self) -> Result<String, PatternObjection> {
        let is_braced = self.eat("{");
        let written =
            if is_braced { self.until('}')?.into() } else { String::from_iter(self.next()) };
        let name = unicode::property(&written).ok_or("a Unicode property is not a common one")?;
        if !is_braced || name != written {
            self.tolerate(r"JavaScript writes `\p{L}` and `\p{Script=Greek}`")?;
        }
        Ok(name)
    }

    /// The four digits after `\u`, and a second such escape if the two make a surrogate pair.
    fn utf16(&mut self) -> Result<u32, PatternObjection> {
        let (high, after_high) = (self.digits(4).ok_or(BAD_NUMBER)?, self.rest);
        match (high, self.eat(r"\u").then(|| self.digits(4)).flatten()) {
            (0xD800..=0xDBFF, Some(low @ 0xDC00..=0xDFFF)) => {
                Ok(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00))
            }
            _ => {
                self.rest = after_high;
                Ok(high)
            }
        }
    }

    fn braced_number(&mut self) -> Result<u32, PatternObjection> {
        hexadecimal(self.until('}')?).filter(|code| *code <= char::MAX.into()).ok_or(BAD_NUMBER)
    }

    fn digits(&mut self, count: usize) -> Option<u32> {
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(count)?;
        hexadecimal(digits)
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|next| self.rest = &self.rest[next.len_utf8()..])
    }
}

fn hexadecimal(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// Whether the next bracket that has no backslash is a closing one.
fn has_lone_closing_bracket(text: &str) -> bool {
    let mut is_escaped = false;
    let mut plain = text.chars().filter(|character| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && *character == '\\';
        !was_escaped
    });
    plain.find(|character| matches!(character, '[' | ']')) == Some(']')
}

fn single(character: char, context: ClassContext) -> CharacterItem {
    match (character, context) {
        ('-', ClassContext::InClass) => CharacterItem::Single(character.into(), r"\-".into()),
        _ => CharacterItem::Single(character.into(), literal(character, context)),
    }
}

/// A spelling of one character that JavaScript and Rust read alike.
fn literal(character: char, context: ClassContext) -> String {
    // In Rust's classes, `--`, `&&` and `~~` are operators.
    if character.is_ascii_control() || context == ClassContext::InClass && "-&~".contains(character)
    {
        format!(r"\x{:02x}", u32::from(character))
    } else if ESCAPABLE.contains(character) {
        format!(r"\{character}")
    } else {
        character.into()
    }
}

/// The characters from `low` to `high`, as members of a class for the validator.
fn range(low: u32, high: u32) -> String {
    let low = char::from_u32(if SURROGATES.contains(&low) { SURROGATES.end() + 1 } else { low });
    let high = if SURROGATES.contains(&high) { SURROGATES.start() - 1 } else { high };
    let spell = |character| literal(character, ClassContext::InClass);
    match low.zip(char::from_u32(high)) {
        Some((low, high)) if low < high => format!("{}-{}", spell(low), spell(high)),
        Some((low, high)) if low == high => spell(low),
        _ => String::new(),
    }
}

/// A class for the validator, whose engine has no `[]` or `[^]`.
fn class(is_negated: bool, members: &str) -> String {
    match (is_negated, members) {
        (false, "") => r"[^\s\S]".into(),
        (true, "") => r"[\s\S]".into(),
        (false, _) => format!("[{members}]"),
        (true, _) => format!("[^{members}]"),
    }
}

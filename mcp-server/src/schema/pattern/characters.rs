//! Reads the parts of a pattern that match one character: literals, escapes and classes.

use std::ops::RangeInclusive;

use super::{Objection, Reader, Spelling, Syntax, unicode};

/// The only characters that `u` mode lets a backslash stand before, beside `-` in a class.
const ESCAPABLE: &str = r"^$\.*+?()[]{}|/";
/// JavaScript's strings can hold these. Rust's cannot, and its engine refuses to name them.
const SURROGATES: RangeInclusive<u32> = 0xD800..=0xDFFF;

const BAD_NUMBER: Objection = "an escape has a malformed number";

#[derive(Clone, Copy, PartialEq)]
enum Place {
    InClass,
    Outside,
}

enum Item {
    /// A code point, and its spelling for clients.
    Single(u32, String),
    /// Such as `\d`, spelt to stand in a class or outside one.
    Set(String),
}

impl Reader<'_> {
    pub(super) fn one_character(&mut self) -> Result<Spelling, Objection> {
        if self.eat(".") {
            return Ok(Spelling::same("."));
        }
        if self.eat("[") {
            return self.class();
        }
        Ok(match self.item(Place::Outside)? {
            Item::Set(set) => Spelling::same(&set),
            Item::Single(code, written) => match char::from_u32(code) {
                Some(character) => Spelling::new(written, literal(character, Place::Outside)),
                None => Spelling::new(written, class(false, "")),
            },
        })
    }

    fn class(&mut self) -> Result<Spelling, Objection> {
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
    fn member(&mut self) -> Result<Spelling, Objection> {
        let alone = |item| match item {
            Item::Set(set) => Spelling::same(&set),
            Item::Single(code, written) => Spelling::new(written, range(code, code)),
        };
        let first = self.item(Place::InClass)?;
        if self.rest.starts_with("-]") || !self.eat("-") {
            return Ok(alone(first));
        }
        match (first, self.item(Place::InClass)?) {
            (Item::Single(low, _), Item::Single(high, _)) if low > high => {
                Err("a range is out of order")
            }
            (Item::Single(low, from), Item::Single(high, to)) => {
                Ok(Spelling::new(format!("{from}-{to}"), range(low, high)))
            }
            // Most engines read the hyphen in `[\w-.]` as itself.
            (first, second) => {
                self.tolerate(r"a `-` beside a class such as `\w` needs a backslash")?;
                let mut members = alone(first);
                members.push(&alone(single('-', Place::InClass)));
                members.push(&alone(second));
                Ok(members)
            }
        }
    }

    fn item(&mut self, place: Place) -> Result<Item, Objection> {
        if place == Place::InClass
            && self.syntax == Syntax::Lenient
            && let Some((members, rest)) = unicode::posix_class(self.rest)
        {
            self.rest = rest;
            return Ok(Item::Set(members.to_owned()));
        }
        match (self.next().ok_or("a class is not closed")?, place) {
            ('\\', _) => self.escape(place),
            (']', _) => self.tolerate("it has a lone `]`").map(|()| single(']', place)),
            (brace @ ('{' | '}'), Place::Outside) => {
                self.tolerate("it has a lone brace").map(|()| single(brace, place))
            }
            // A hyphen that stands for itself must not join what is spelt anew beside it.
            ('-', Place::InClass) if !self.rest.starts_with(']') => Ok(single('-', place)),
            (character, _) => Ok(Item::Single(character.into(), character.into())),
        }
    }

    /// What follows a backslash.
    fn escape(&mut self, place: Place) -> Result<Item, Objection> {
        let start = self.rest;
        let code = match self.next().ok_or("it ends in a backslash")? {
            letter @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') => {
                return Ok(Item::Set(format!(r"\{letter}")));
            }
            letter @ ('p' | 'P') => {
                return Ok(Item::Set(format!(r"\{letter}{{{}}}", self.property()?)));
            }
            'b' if place == Place::InClass => 0x08,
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
                return Ok(Item::Single(code, format!(r"\u{{{code:x}}}")));
            }
            'x' => self.digits(2).ok_or(BAD_NUMBER)?,
            'u' if self.eat("{") => self.braced_number()?,
            'u' => self.utf16()?,
            '-' if place == Place::InClass => '-'.into(),
            sign if ESCAPABLE.contains(sign) => sign.into(),
            other if other.is_ascii_alphanumeric() => return Err("JavaScript lacks an escape"),
            other => {
                self.tolerate("a backslash stands before a character that needs none")?;
                return Ok(single(other, place));
            }
        };
        Ok(Item::Single(code, format!(r"\{}", &start[..start.len() - self.rest.len()])))
    }

    /// The name of a Unicode property, as JavaScript spells it.
    fn property(&mut self) -> Result<String, Objection> {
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
    fn utf16(&mut self) -> Result<u32, Objection> {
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

    fn braced_number(&mut self) -> Result<u32, Objection> {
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

fn single(character: char, place: Place) -> Item {
    match (character, place) {
        ('-', Place::InClass) => Item::Single(character.into(), r"\-".into()),
        _ => Item::Single(character.into(), literal(character, place)),
    }
}

/// A spelling of one character that JavaScript and Rust read alike.
fn literal(character: char, place: Place) -> String {
    // In Rust's classes, `--`, `&&` and `~~` are operators.
    if character.is_ascii_control() || place == Place::InClass && "-&~".contains(character) {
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
    let spell = |character| literal(character, Place::InClass);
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

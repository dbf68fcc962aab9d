//! Reads the structure of a pattern: its groups, repetitions and backreferences.

use super::cursor::{PatternCursor, PatternObjection, Spelling, Syntax};

/// `\b` and `\B` for the validator. They are spelt out because JavaScript's word boundaries know
/// only ASCII letters, and Rust's know all of Unicode.
pub(super) const BOUNDARY: &str = r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))";
pub(super) const NO_BOUNDARY: &str = r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))";

const UNRELIABLE_REFERENCE: PatternObjection = "engines differ on this backreference";

pub(super) struct PatternReader<'a> {
    cursor: PatternCursor<'a>,
    open_groups: Vec<Group>,
    captures: Vec<Capture<'a>>,
    /// `Some` if the last part can take a quantifier. It holds the index that the first capture in
    /// that part has, or would have.
    repeatable: Option<usize>,
}

struct Group {
    kind: GroupKind,
    /// The index of its own capture, or else of the first one inside it.
    first_capture: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum GroupKind {
    Plain,
    Capturing,
    Lookahead,
    Lookbehind,
}

struct Capture<'a> {
    name: Option<&'a str>,
    /// Whether a backreference from here means the same in every engine. It does not before the
    /// group closes, nor after a repetition or a lookaround that holds the group.
    is_reliable: bool,
    is_referred_to: bool,
}

impl<'a> PatternReader<'a> {
    pub(super) fn spell(pattern: &'a str, syntax: Syntax) -> Result<Spelling, PatternObjection> {
        let (open_groups, captures, mut spelling) = <(_, _, Spelling)>::default();
        let cursor = PatternCursor { rest: pattern, syntax };
        let mut reader = Self { cursor, open_groups, captures, repeatable: None };
        while !reader.cursor.rest.is_empty() {
            spelling.push(&reader.part()?);
        }
        if reader.open_groups.is_empty() { Ok(spelling) } else { Err("a group is not closed") }
    }

    fn part(&mut self) -> Result<Spelling, PatternObjection> {
        let repeatable = self.repeatable.take();
        if let Some((quantifier, most)) = self.quantifier()? {
            let first_capture = repeatable.ok_or("a repetition follows nothing to repeat")?;
            // JavaScript alone empties the captures in a group each time that it repeats.
            for capture in self.captures[first_capture..].iter_mut().filter(|_| most > 1) {
                if capture.is_referred_to {
                    return Err(UNRELIABLE_REFERENCE);
                }
                capture.is_reliable = false;
            }
            return Ok(Spelling::same(&(quantifier + if self.cursor.eat("?") { "?" } else { "" })));
        }
        if let Some(spelling) = self.assertion()? {
            return Ok(spelling);
        }
        if self.cursor.eat(")") {
            return self.close_group();
        }
        let atom = match self.backreference()? {
            Some(reference) => reference,
            None if self.cursor.eat("(") => return self.open_group(),
            None => self.cursor.one_character()?,
        };
        self.repeatable = Some(self.captures.len());
        Ok(atom)
    }

    /// The text of a quantifier, and the most times that it repeats.
    fn quantifier(&mut self) -> Result<Option<(String, u32)>, PatternObjection> {
        for (sign, most) in [("*", u32::MAX), ("+", u32::MAX), ("?", 1)] {
            if self.cursor.eat(sign) {
                return Ok(Some((sign.to_owned(), most)));
            }
        }
        let Some(inner) = self.cursor.rest.strip_prefix('{') else { return Ok(None) };
        let rest = inner.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || c == ' ');
        let written = &inner[..inner.len() - rest.len()];
        let number = |text: &str, blank: u32| match text.trim() {
            "" => Some(blank),
            digits => digits.parse().ok(),
        };
        let (least, most) = written.split_once(',').unwrap_or((written, written));
        let is_closed = rest.starts_with('}') && written.contains(|c: char| c.is_ascii_digit());
        let (true, Some(least), Some(most)) = (is_closed, number(least, 0), number(most, u32::MAX))
        else {
            return Ok(None);
        };
        if least > most {
            return Err("the numbers of a repetition are out of order");
        }
        let mut plain = written.replace(' ', "");
        if plain.starts_with(',') {
            plain.insert(0, '0');
        }
        if plain != written {
            self.cursor.tolerate("a repetition has a space, or lacks its first number")?;
        }
        self.cursor.rest = &rest[1..];
        Ok(Some((format!("{{{plain}}}"), most)))
    }

    /// Reads an anchor, a word boundary or `|`. These match no character, and cannot be repeated.
    fn assertion(&mut self) -> Result<Option<Spelling>, PatternObjection> {
        for (text, for_validator) in
            [("^", "^"), ("$", "$"), ("|", "|"), (r"\b", BOUNDARY), (r"\B", NO_BOUNDARY)]
        {
            if self.cursor.eat(text) {
                return Ok(Some(Spelling::new(text, for_validator)));
            }
        }
        for (text, meant) in [(r"\A", "^"), (r"\z", "$"), (r"\Z", "$")] {
            if self.cursor.eat(text) {
                self.cursor.tolerate(r"JavaScript writes `^` and `$` for `\A` and `\z`")?;
                return Ok(Some(Spelling::same(meant)));
            }
        }
        Ok(None)
    }

    fn open_group(&mut self) -> Result<Spelling, PatternObjection> {
        use GroupKind::{Capturing, Lookahead, Lookbehind, Plain};
        let first_capture = self.captures.len();
        for (mark, kind) in [
            ("?:", Plain),
            ("?=", Lookahead),
            ("?!", Lookahead),
            ("?<=", Lookbehind),
            ("?<!", Lookbehind),
        ] {
            if self.cursor.eat(mark) {
                self.open_groups.push(Group { kind, first_capture });
                return Ok(Spelling::same(&format!("({mark}")));
            }
        }
        let is_python = self.cursor.eat("?P<");
        if is_python {
            self.cursor.tolerate("JavaScript writes `(?<name>` for `(?P<name>`")?;
        }
        let name =
            if is_python || self.cursor.eat("?<") { Some(self.cursor.until('>')?) } else { None };
        if name.is_none() && self.cursor.rest.starts_with('?') {
            return Err("a group has flags, or is of a kind that JavaScript lacks");
        }
        let usable_name = name.filter(|name| is_identifier(name) && self.named(name).is_none());
        if usable_name != name {
            self.cursor.tolerate("a group's name is used twice, or is not plain")?;
        }
        self.captures.push(Capture { name, is_reliable: false, is_referred_to: false });
        self.open_groups.push(Group { kind: Capturing, first_capture });
        Ok(Spelling::new(usable_name.map_or("(".into(), |name| format!("(?<{name}>")), "("))
    }

    fn close_group(&mut self) -> Result<Spelling, PatternObjection> {
        let Group { kind, first_capture } = self.open_groups.pop().ok_or("it has a lone `)`")?;
        let captures = &mut self.captures[first_capture..];
        match kind {
            GroupKind::Plain => self.repeatable = Some(first_capture),
            GroupKind::Capturing => {
                captures[0].is_reliable = true;
                self.repeatable = Some(first_capture);
            }
            GroupKind::Lookahead | GroupKind::Lookbehind => {
                captures.iter_mut().for_each(|capture| capture.is_reliable = false);
            }
        }
        Ok(Spelling::same(")"))
    }

    fn backreference(&mut self) -> Result<Option<Spelling>, PatternObjection> {
        let index = if self.cursor.eat(r"\k<") {
            let name = self.cursor.until('>')?;
            self.named(name)
        } else if self.cursor.eat("(?P=") {
            self.cursor.tolerate(r"JavaScript writes `\k<name>` for `(?P=name)`")?;
            let name = self.cursor.until(')')?;
            self.named(name)
        } else if let [b'\\', b'1'..=b'9', ..] = self.cursor.rest.as_bytes() {
            let digits = &self.cursor.rest[1..];
            self.cursor.rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            digits[..digits.len() - self.cursor.rest.len()]
                .parse()
                .ok()
                .map(|number: usize| number - 1)
        } else {
            return Ok(None);
        };
        let index = index.filter(|index| *index < self.captures.len());
        let index = index.ok_or("a backreference names no group before it")?;
        // JavaScript alone matches a lookbehind from right to left.
        let is_behind = self.open_groups.iter().any(|group| group.kind == GroupKind::Lookbehind);
        let name = self.captures[index].name;
        let is_ambiguous =
            self.captures[index + 1..].iter().any(|c| name.is_some() && c.name == name);
        if is_behind || is_ambiguous || !self.captures[index].is_reliable {
            return Err(UNRELIABLE_REFERENCE);
        }
        self.captures[index].is_referred_to = true;
        // The backreference is put in a group, so that a digit after it is not read as part of its
        // number.
        Ok(Some(Spelling::same(&format!(r"(?:\{})", index + 1))))
    }

    fn named(&self, name: &str) -> Option<usize> {
        self.captures.iter().position(|capture| capture.name == Some(name))
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '$')
}

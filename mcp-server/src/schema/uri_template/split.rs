//! Divides a URI among the parts of a template, in time linear in the URI's length.
//!
//! A backward pass records, for each part and position, whether the rest of the template fits the
//! rest of the URI. The forward pass then never has to undo a choice.

use super::{
    part::{TemplatePart, VariableSlot},
    token::Token,
};

/// Whether the template, from some part on, fits the URI from some position on. Greater is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RestMatch {
    No,
    /// It fits if this part, an optional slot, is absent.
    WithoutPart,
    /// It fits with this part present.
    WithPart,
}

/// The slots that are present in `uri`, each with its text after the leading delimiter. `None` if
/// the URI does not match.
pub(super) fn among<'a>(
    parts: &'a [TemplatePart],
    uri: &'a [Token],
) -> Option<Vec<(&'a VariableSlot, &'a [Token])>> {
    // Most of a server's templates differ from a URI in their first characters.
    if matches!(parts.first(), Some(TemplatePart::Literal(start)) if !uri.starts_with(start)) {
        return None;
    }
    let fits = fits(parts, uri)?;
    let mut filled = Vec::new();
    let (mut index, mut position) = (0, 0);
    while let Some(part) = parts.get(index) {
        match (part, fits[index][position]) {
            (_, RestMatch::No) => return None,
            (TemplatePart::Literal(tokens), _) => position += tokens.len(),
            (TemplatePart::Slot(slot), RestMatch::WithoutPart) => index += slot.dependents,
            (TemplatePart::Slot(slot), RestMatch::WithPart) => {
                let start = position + usize::from(!slot.is_required());
                let room = uri[start..].iter().take_while(|token| !token.is_one_of(&slot.stops));
                let room = room.take(slot.max_length().unwrap_or(usize::MAX)).count();
                // Of equally good ends, `max_by_key` gives the last.
                position = (position + 1..=start + room).max_by_key(|&end| fits[index + 1][end])?;
                filled.push((slot, &uri[start..position]));
            }
        }
        index += 1;
    }
    (position == uri.len()).then_some(filled)
}

/// The backward pass. Its table is indexed by part, then by position in the URI, with one more of
/// each for the end. `None` as soon as some literal fits nowhere.
fn fits(parts: &[TemplatePart], uri: &[Token]) -> Option<Vec<Vec<RestMatch>>> {
    let mut fits = vec![vec![RestMatch::No; uri.len() + 1]; parts.len() + 1];
    fits[parts.len()][uri.len()] = RestMatch::WithPart;
    for (index, part) in parts.iter().enumerate().rev() {
        let (earlier, later) = fits.split_at_mut(index + 1);
        let row = &mut earlier[index];
        match part {
            TemplatePart::Literal(tokens) => {
                let mut fits_somewhere = false;
                for (position, window) in uri.windows(tokens.len()).enumerate() {
                    if later[0][position + tokens.len()] != RestMatch::No
                        && window[0] == tokens[0]
                        && window == tokens
                    {
                        (row[position], fits_somewhere) = (RestMatch::WithPart, true);
                    }
                }
                if !fits_somewhere {
                    return None;
                }
            }
            TemplatePart::Slot(slot) => fit_slot(slot, uri, row, later),
        }
    }
    Some(fits)
}

fn fit_slot(slot: &VariableSlot, uri: &[Token], row: &mut [RestMatch], later: &[Vec<RestMatch>]) {
    let max_length = slot.max_length().unwrap_or(usize::MAX);
    // The length of the shortest value after `position` that lets the later parts fit.
    let mut shortest = None;
    for position in (0..=uri.len()).rev() {
        let token = uri.get(position);
        let can_hold = token.is_some_and(|token| !token.is_one_of(&slot.stops));
        let from_here = shortest.filter(|_| can_hold).map(|length| length + 1);
        let length = if slot.is_required() {
            from_here
        } else {
            shortest.filter(|_| token.is_some_and(|token| token.is_one_of(&slot.leads)))
        };
        if length.is_some_and(|length| length <= max_length) {
            row[position] = RestMatch::WithPart;
        } else if !slot.is_required() && later[slot.dependents][position] != RestMatch::No {
            row[position] = RestMatch::WithoutPart;
        }
        shortest = if later[0][position] == RestMatch::No { from_here } else { Some(0) };
    }
}

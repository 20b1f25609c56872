//! Finding and replacing plain text, and comparing it.

use std::collections::HashMap;
use std::mem::discriminant;

use arrow::datatypes::Int32Type;
use memchr::memmem::Finder;
use skep_expr::{CompareOp, Typed, Udf, case, compare, udf};
use skep_model::{HiveType, QueryContext, Result, bail};

use super::bind::Param::{AsInt, AsText, Int, Primitive, Text};
use super::bind::{call, convert, with_defaults};
use super::conditional::coalesce;
use super::kernel::{Pieces, Prepared, int, texts, texts_skipping, values};
use super::scalar;
use super::text::{append, byte_offset};
use crate::Function;
use crate::registry::MANY;

/// The most cells of the table that one `levenshtein` may fill.
const MAX_EDIT_CELLS: usize = 1_000_000_000;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "instr(text, part[, start[, occurrence]])",
        "The position of part in text, from 1, or 0. A negative start searches backwards.",
        2..=4,
        |args, ctx| {
            let args = with_defaults(args, 4, [Typed::int(1), Typed::int(1)]);
            call(INSTR, args, &[AsText, AsText, Int], HiveType::Int, ctx)
        },
    ),
    scalar(
        "locate(part, text[, start])",
        "The position of part in text at or after start, from 1, or 0.",
        2..=3,
        |args, ctx| {
            let args = with_defaults(args, 3, [Typed::int(1)]);
            let mut args = convert(args, &[AsText, AsText, AsInt], ctx)?;
            args[2] = coalesce(vec![args[2].clone(), Typed::int(0)], ctx)?;
            Ok(LOCATE.call(args, HiveType::Int))
        },
    )
    .also(&["position"]),
    scalar("replace(text, old, new)", "Replaces every old with new.", 3..=3, |args, ctx| {
        call(REPLACE, args, &[AsText], HiveType::String, ctx)
    }),
    scalar(
        "translate(text, from, to)",
        "Replaces each character of from with the one at its place in to, or removes it.",
        3..=3,
        |args, ctx| call(TRANSLATE, args, &[Text], HiveType::String, ctx),
    ),
    scalar(
        "substring_index(text, delimiter, count)",
        "The text before that many delimiters, or after that many from the end if count is \
         negative.",
        3..=3,
        |args, ctx| {
            Ok(SUBSTRING_INDEX.call(convert(args, &[Text, Text, Int], ctx)?, HiveType::String))
        },
    ),
    scalar(
        "find_in_set(item, list)",
        "The place of item in a comma-separated list, from 1, or 0.",
        2..=2,
        |args, ctx| call(FIND_IN_SET, args, &[AsText], HiveType::Int, ctx),
    ),
    scalar(
        "field(value, candidate, ...)",
        "The place of the first candidate that equals value, from 1, or 0.",
        2..=MANY,
        field,
    ),
    scalar("elt(place, text, ...)", "The text at that place, from 1.", 2..=MANY, |args, ctx| {
        Ok(ELT.call(convert(args, &[AsInt, AsText], ctx)?, HiveType::String))
    }),
    scalar(
        "levenshtein(a, b)",
        "The fewest insertions, deletions and changes of a character that turn a into b.",
        2..=2,
        |args, ctx| call(LEVENSHTEIN, args, &[Text], HiveType::Int, ctx),
    ),
    scalar("soundex(text)", "The American Soundex code.", 1..=1, |args, ctx| {
        call(SOUNDEX, args, &[Text], HiveType::String, ctx)
    }),
];

/// The position, from 1, of the character that starts at a byte offset; 0 for none.
fn position(text: &str, offset: Option<usize>) -> i32 {
    offset.map_or(0, |offset| text[..offset].chars().count() as i32 + 1)
}

/// The offset of the `count`th match at or after `from`. Matches may overlap.
fn nth_match(text: &str, part: &Finder, mut from: usize, count: u32) -> Option<usize> {
    let mut found = None;
    for _ in 0..count {
        let start =
            from + part.find(text.as_bytes().get(from..).filter(|rest| !rest.is_empty())?)?;
        (found, from) = (Some(start), text.ceil_char_boundary(start + 1));
    }
    found
}

/// The offset of the `count`th match, going back from one that starts at or before `from`.
fn nth_match_back(text: &str, part: &str, from: usize, count: u32) -> Option<usize> {
    let before = |from: usize| text[..text.floor_char_boundary(from + part.len())].rfind(part);
    (1..count).try_fold(before(from)?, |found, _| before(found.checked_sub(1)?))
}

const INSTR: Udf = udf!("instr", |args| {
    let (text, part) = (args.text(0), args.text(1));
    let (start, occurrence) = (int(args, 2), int(args, 3));
    let mut finder = Prepared::new(part, |part| Ok(Finder::new(part)));
    values::<Int32Type>(args, |row| {
        let text = text.value(row);
        let Ok(count @ 1..) = u32::try_from(occurrence.value(row)) else { return Ok(None) };
        let offset = match start.value(row) {
            0 => None,
            1 if count == 1 && part.value(row).is_empty() => Some(0),
            start @ 1.. => {
                nth_match(text, finder.get(row)?, byte_offset(text, start as usize - 1), count)
            }
            start => (text.char_indices().nth_back(start.unsigned_abs() as usize - 1))
                .and_then(|(from, _)| nth_match_back(text, part.value(row), from, count)),
        };
        Ok(Some(position(text, offset)))
    })
});

const LOCATE: Udf = udf!("locate", |args| {
    let (part, text, start) = (args.text(0), args.text(1), int(args, 2));
    let mut finder = Prepared::new(part, |part| Ok(Finder::new(part)));
    values::<Int32Type>(args, |row| {
        let text = text.value(row);
        let Some(skipped) = (start.value(row).max(0) as usize).checked_sub(1) else {
            return Ok(Some(0));
        };
        if part.value(row).is_empty() {
            return Ok(Some((skipped <= text.len()).into()));
        }
        Ok(Some(position(text, nth_match(text, finder.get(row)?, byte_offset(text, skipped), 1))))
    })
});

const REPLACE: Udf = udf!("replace", |args| {
    let (text, new) = (args.text(0), args.text(2));
    let mut finder = Prepared::new(args.text(1), |old| Ok(Finder::new(old)));
    texts(args, |row, out| {
        let (text, old) = (text.value(row), finder.get(row)?);
        let mut copied = 0;
        for start in old.find_iter(text.as_bytes()).filter(|&at| text.is_char_boundary(at)) {
            out.push_str(&text[copied..start]);
            append(new.value(row), out)?;
            copied = start + old.needle().len();
        }
        out.push_str(&text[copied..]);
        Ok(true)
    })
})
.costly();

/// What each character of `translate`'s second argument becomes: the one at some place in the third.
struct Places {
    ascii: [Option<u32>; 128],
    others: HashMap<char, u32>,
}

impl Places {
    fn of(from: &str) -> Self {
        let mut places = Self { ascii: [None; 128], others: HashMap::new() };
        for (place, character) in (0..).zip(from.chars()) {
            match places.ascii.get_mut(character as usize) {
                Some(slot) => slot.get_or_insert(place),
                None => places.others.entry(character).or_insert(place),
            };
        }
        places
    }

    fn get(&self, character: char) -> Option<u32> {
        let ascii = self.ascii.get(character as usize).copied();
        ascii.unwrap_or_else(|| self.others.get(&character).copied())
    }
}

const TRANSLATE: Udf = udf!("translate", |args| {
    let text = args.text(0);
    let mut from = Prepared::new(args.text(1), |from| Ok(Places::of(from)));
    let mut to = Prepared::new(args.text(2), |to| Ok(to.chars().collect::<Vec<_>>()));
    texts(args, |row, out| {
        let (from, to) = (from.get(row)?, to.get(row)?);
        out.extend(text.value(row).chars().filter_map(|character| match from.get(character) {
            Some(place) => to.get(place as usize).copied(),
            None => Some(character),
        }));
        Ok(true)
    })
})
.costly();

const SUBSTRING_INDEX: Udf = udf!("substring_index", |args| {
    let (text, delimiter, count) = (args.text(0), args.text(1), int(args, 2));
    let mut finder = Prepared::new(delimiter, |delimiter| Ok(Finder::new(delimiter)));
    let mut result = Pieces::new(text, args.rows());
    for row in 0..args.rows() {
        // The first argument that is empty or NULL decides.
        let piece = match (text.get(row), delimiter.get(row), count.get(row)) {
            (Some(""), ..) | (Some(_), Some(""), _) | (Some(_), Some(_), Some(0)) => Some(""),
            (Some(text), Some(_), Some(count @ 1..)) => {
                let found = nth_match(text, finder.get(row)?, 0, count as u32);
                Some(&text[..found.unwrap_or(text.len())])
            }
            (Some(text), Some(delimiter), Some(count)) => {
                // Hive skips one character of the delimiter, however long it is.
                let found = nth_match_back(text, delimiter, text.len(), count.unsigned_abs());
                Some(&text[found.map_or(0, |start| text.ceil_char_boundary(start + 1))..])
            }
            _ => None,
        };
        result.push(row, piece);
    }
    Ok(result.finish())
});

const FIND_IN_SET: Udf = udf!("find_in_set", |args| {
    let (item, list) = (args.text(0), args.text(1));
    values::<Int32Type>(args, |row| {
        let place = list.value(row).split(',').position(|entry| entry == item.value(row));
        Ok(Some(place.map_or(0, |place| place as i32 + 1)))
    })
});

fn field(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let mut args = convert(args, &[Primitive], ctx)?;
    let value = args.remove(0);
    // Hive converts nothing here: values of different types are simply unequal.
    let same_kind = |ty: &HiveType| discriminant(ty) == discriminant(&value.ty);
    let branches = (1..).zip(args).filter(|(_, candidate)| same_kind(&candidate.ty));
    let branches = branches.map(|(place, candidate)| {
        Ok((compare(CompareOp::Eq, value.clone(), candidate, ctx)?, Typed::int(place)))
    });
    match branches.collect::<Result<Vec<_>>>()? {
        branches if branches.is_empty() => Ok(Typed::int(0)),
        branches => case(None, branches, Some(Typed::int(0)), ctx),
    }
}

const ELT: Udf = udf!("elt", |args| {
    let place = int(args, 0);
    let choices: Vec<_> = (1..args.len()).map(|index| args.text(index)).collect();
    texts_skipping(args, None, |row, out| {
        let index = place.get(row).and_then(|place| usize::try_from(place).ok()?.checked_sub(1));
        let choice = index.and_then(|index| choices.get(index)?.get(row));
        Ok(choice.map(|text| out.push_str(text)).is_some())
    })
});

const LEVENSHTEIN: Udf = udf!("levenshtein", |args| {
    let (left, right) = (args.text(0), args.text(1));
    let mut distances = Vec::new();
    values::<Int32Type>(args, |row| {
        let (left, right) = (left.value(row), right.value(row));
        if left.len().saturating_mul(right.len()) > MAX_EDIT_CELLS {
            bail!(Limit, "levenshtein: the product of the lengths is over {MAX_EDIT_CELLS}");
        }
        distances.clear();
        distances.extend(0..=right.chars().count() as i32);
        for from in left.chars() {
            let mut diagonal = distances[0];
            distances[0] += 1;
            for (index, to) in right.chars().enumerate() {
                let changed = diagonal + i32::from(from != to);
                diagonal = distances[index + 1];
                distances[index + 1] = changed.min(diagonal + 1).min(distances[index] + 1);
            }
        }
        Ok(distances.last().copied())
    })
});

const SOUNDEX: Udf = udf!("soundex", |args| {
    /// For A to Z: 0 parts two consonants with the same code, and a dash does not.
    const CODES: &[u8; 26] = b"0123012-02245501262301-202";
    let text = args.text(0);
    texts(args, |row, out| {
        let mut last = 0;
        for letter in text.value(row).chars().filter(|letter| letter.is_alphabetic()) {
            let letter = letter.to_ascii_uppercase();
            let Some(&code) = CODES.get(letter as usize - 'A' as usize) else { return Ok(false) };
            match code {
                _ if out.is_empty() => out.push(letter),
                b'-' => continue,
                b'1'.. if code != last => out.push(code.into()),
                _ => {}
            }
            last = code;
            if out.len() == 4 {
                break;
            }
        }
        out.push_str(if out.is_empty() { "" } else { &"000"[out.len() - 1..] });
        Ok(true)
    })
});

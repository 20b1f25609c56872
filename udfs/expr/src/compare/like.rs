//! LIKE.

use skep_model::{HiveType, QueryContext, Result};

use crate::{Typed, Udf, assign};

/// In Hive a backslash escapes only `%` and `_`; in Arrow it escapes anything.
const PATTERN: Udf = Udf::new("like_pattern", |args| {
    let patterns = args.text(0);
    Ok(args.build_text(|row, out| {
        let pattern = patterns.get(row)?;
        for (at, c) in pattern.char_indices() {
            if c == '\\' && !pattern[at + 1..].starts_with(['%', '_']) {
                out.push('\\');
            }
            out.push(c);
        }
        Some(())
    }))
});

pub fn like(value: Typed, pattern: Typed, ctx: &QueryContext) -> Result<Typed> {
    let value = assign(value, &HiveType::String, ctx)?;
    let pattern = PATTERN.call([assign(pattern, &HiveType::String, ctx)?], HiveType::String);
    Ok(Typed::new(value.expr.like(pattern.folded().expr), HiveType::Boolean))
}

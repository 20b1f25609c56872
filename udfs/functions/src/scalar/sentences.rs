//! Sentences and words, by the default rules of Java's `BreakIterator`.

use skep_expr::udf;
use std::sync::LazyLock;

use regex::Regex;
use skep_expr::Udf;
use skep_model::HiveType;

use super::bind::Param::AsText;
use super::bind::convert;
use super::kernel::{Lists, Pieces};
use super::scalar;
use crate::Function;

pub(super) static FUNCTIONS: &[Function] = &[scalar(
    "sentences(text[, language[, country]])",
    "The sentences of text, each an array of its words. All languages have the same rules.",
    1..=3,
    |args, ctx| {
        let text = convert(args, &[AsText], ctx)?.into_iter().take(1);
        Ok(SENTENCES.call(text, HiveType::array(HiveType::array(HiveType::String))))
    },
)];

/// The end of a sentence. A capturing group holds the start of the next, where that is needed to
/// tell a full stop from an abbreviation.
static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| {
    let space = r"[\t\r\f\n\u2028\p{Zs}]";
    let stop = r#"[.．][.．\p{Pe}\p{Pf}"']*"#;
    let opening = r#"[\p{Ps}\p{Pi}"'[^\p{L}\p{N}\p{M}\p{Cf}\s\p{Pe}\p{Pf}!?。！？.．,]]"#;
    let rules = [
        r"\u2029".into(),
        format!("[।॥]{space}*"),
        format!(r#"[!?。！？][!?。！？.．\p{{Pe}}\p{{Pf}}"']*{space}*\u2029?"#),
        format!(r"{stop}{space}+([\p{{L}}--\p{{Ll}}])"),
        format!(r"{stop}{space}{{2,}}(\p{{L}})"),
        format!(r"{stop}{space}*({opening}+\p{{L}})"),
    ];
    Regex::new(&rules.join("|")).expect("the rules are valid")
});

static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let letters = r"(?:[\p{L}\p{Mc}--[\p{Han}\p{Katakana}\p{Hiragana}ー]]\p{M}*)+";
    let word = format!(r#"{letters}(?:[\p{{Pd}}\p{{Pc}}\u00AD\u2027"'.]{letters})*"#);
    let number = r#"\p{N}+(?:["',\u066B.]\p{N}+)*"#;
    let before = r"[\p{Sc}#.--¢]";
    let last = format!(r"{number}[%&¢\u066A\u2030\u2031]?");
    let mixed = format!("(?:{number}{word})*(?:{last})?");
    let rules = [
        format!("{word}{mixed}"),
        format!("{before}?(?:{number}{word}{mixed}|{last})"),
        r"\p{Han}+|[\p{Katakana}ー]+|\p{Hiragana}+".into(),
    ];
    Regex::new(&rules.join("|")).expect("the rules are valid")
});

fn first_sentence(text: &str) -> &str {
    let end = SENTENCE_END.captures(text).map(|found| {
        found.iter().skip(1).flatten().next().map_or(found.get_match().end(), |next| next.start())
    });
    &text[..end.unwrap_or(text.len())]
}

const SENTENCES: Udf = udf!("sentences", |args| {
    let text = args.text(0);
    let mut sentences = Vec::new();
    let rows = Lists::collect(args.rows(), args.nulls(), |row| {
        let mut rest = text.value(row);
        while !rest.is_empty() {
            let sentence = first_sentence(rest);
            sentences.push((row, sentence));
            rest = &rest[sentence.len()..];
        }
        Ok(sentences.len())
    })?;
    let mut words = Pieces::new(text, sentences.len());
    let sentences = Lists::collect(sentences.len(), None, |index| {
        let (row, sentence) = sentences[index];
        let found = WORD.find_iter(sentence).map(|word| word.as_str());
        for word in found.filter(|word| word.starts_with(char::is_alphanumeric)) {
            words.push(row, Some(word));
        }
        Ok(words.len())
    })?;
    rows.of(sentences.of(words.finish())?)
});

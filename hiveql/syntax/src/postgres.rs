//! Values as PostgreSQL's clients write them, in literals and in parameters.

pub fn postgres_boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "on" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The elements of an array of one dimension, from text such as `{1,NULL,"a b"}`.
pub fn array_elements(text: &str) -> Option<Vec<Option<String>>> {
    let inside = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut chars, mut elements) = (inside.chars().peekable(), Vec::new());
    while !inside.is_empty() {
        while chars.next_if(char::is_ascii_whitespace).is_some() {}
        let is_quoted = chars.next_if_eq(&'"').is_some();
        let end = if is_quoted { '"' } else { ',' };
        let mut element = String::new();
        while let Some(next) = chars.next_if(|next| *next != end) {
            element.push(match next {
                '\\' => chars.next()?,
                '{' | '}' | '"' if !is_quoted => return None,
                _ => next,
            });
        }
        if is_quoted {
            chars.next()?;
            while chars.next_if(char::is_ascii_whitespace).is_some() {}
            elements.push(Some(element));
        } else {
            let element = Some(element.trim_end()).filter(|element| !element.is_empty())?;
            elements.push((!element.eq_ignore_ascii_case("null")).then(|| element.into()));
        }
        match chars.next() {
            Some(',') => {}
            Some(_) => return None,
            None => break,
        }
    }
    Some(elements)
}

//! Values as Sqoop escapes and encloses them.

use super::Delimiters;

impl Delimiters {
    /// Appends a value. If it could not be read back as one, gives the character at fault.
    pub fn put(&self, value: &str, out: &mut String) -> Result<(), char> {
        let is_special = |byte| {
            self.ends_a_line(byte) || Some(byte) == self.escape || Some(byte) == self.enclosure
        };
        let first = self.field.as_bytes()[0];
        let enclosure = self.enclosure.map(char::from);
        if !value.bytes().any(|byte| byte == first || is_special(byte)) {
            self.put_plain(value, out);
            return Ok(());
        }
        let separates =
            |ch: char| self.field.starts_with(ch) || (ch.is_ascii() && self.ends_a_line(ch as u8));
        let around = enclosure.filter(|_| self.always_encloses || value.contains(separates));
        out.extend(around);
        for (at, ch) in value.char_indices() {
            let needs_escape = match enclosure {
                _ if self.escape.map(char::from) == Some(ch) => true,
                // Within a bare value, no reader takes it for an enclosure.
                Some(mark) => ch == mark && (self.escape.is_some() || around.is_some() || at == 0),
                None => separates(ch),
            };
            if needs_escape {
                out.push(self.escape.ok_or(ch)?.into());
            }
            out.push(ch);
        }
        out.extend(around);
        Ok(())
    }

    /// Appends text that is not to be escaped, such as the mark of a NULL.
    pub fn put_plain(&self, text: &str, out: &mut String) {
        let around = self.enclosure.filter(|_| self.always_encloses).map(char::from);
        out.extend(around);
        out.push_str(text);
        out.extend(around);
    }
}

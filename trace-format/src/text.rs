//! Makes a traced program's text safe to show.

use std::borrow::Cow;

/// Escapes the characters with which `text` could drive a terminal or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

fn is_active(character: char) -> bool {
    let steers_layout = matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    character.is_control() || steers_layout
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn escapes_controls_and_keeps_accents() {
        assert_eq!(printable("é \"x\""), "é \"x\"");
        assert_eq!(printable("\x1b[2J\n\u{202e}"), r"\u{1b}[2J\n\u{202e}");
    }
}

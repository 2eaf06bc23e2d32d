//! Text as it enters from files, and as it leaves for terminals and reports.

/// The text of a file, without the byte order mark that an editor may have added.
pub fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// Cuts `text` to at most `max_bytes`, with an ellipsis in place of the rest.
pub fn clip(text: &mut String, max_bytes: usize) {
    const ELLIPSIS: char = '…';
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes.saturating_sub(ELLIPSIS.len_utf8())));
        text.push(ELLIPSIS);
    }
}

/// A copy of `text` that [`clip`] has cut.
pub fn clipped(text: &str, max_bytes: usize) -> String {
    let mut text = text.to_owned();
    clip(&mut text, max_bytes);
    text
}

/// Replaces the characters that a terminal would act on, other than line feeds and tabs. Never makes `text` longer.
pub fn make_printable(text: &mut String) {
    let acts = |c: char| acts_on_terminal(c) && !matches!(c, '\n' | '\t');
    if text.contains(acts) {
        *text = text.replace(acts, "?");
    }
}

/// Writes `text` with an escape, such as `\n`, for each character that could end its line or act on a terminal.
pub fn write_on_one_line(out: &mut impl std::fmt::Write, text: &str) -> std::fmt::Result {
    text.chars().try_for_each(|c| {
        if acts_on_terminal(c) || matches!(c, '\u{2028}' | '\u{2029}') {
            write!(out, "{}", c.escape_default())
        } else {
            out.write_char(c)
        }
    })
}

fn acts_on_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

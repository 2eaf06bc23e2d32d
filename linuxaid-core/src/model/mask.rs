//! Keeps secrets out of logs and results.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD, Engine};

/// Shorter text is not masked: it would be found in too much that is no secret.
const MIN_CHARACTERS: usize = 8;
const STAND_IN: &str = "[secret]";

/// Finds secrets in text: whole, line by line, in base64, and as Puppet, Ruby and JSON quote them.
///
/// Its clones learn what it learns.
#[derive(Clone)]
pub struct Mask(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    patterns: BTreeSet<String>,
    learnt: BTreeSet<String>,
    /// Built when it is needed, because secrets may be learnt one by one.
    finder: Option<AhoCorasick>,
}

impl Mask {
    /// Masks those of `secrets` that have at least eight characters.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let mut known = Known::default();
        secrets.into_iter().for_each(|secret| known.add(&secret));
        Self(Arc::new(Mutex::new(known)))
    }

    /// Masks further secrets from now on.
    pub fn learn(&self, secrets: impl IntoIterator<Item = String>) {
        let mut known = self.known();
        for secret in secrets {
            if known.learnt.insert(secret.clone()) {
                known.add(&secret);
            }
        }
    }

    /// The secrets that it has learnt since it was made.
    pub fn learnt(&self) -> Vec<String> {
        self.known().learnt.iter().cloned().collect()
    }

    /// Replaces every secret in `text`, those that overlap too.
    pub fn apply(&self, text: &mut String) {
        let Known { patterns, finder, .. } = &mut *self.known();
        let finder = finder.get_or_insert_with(|| {
            AhoCorasick::new(&*patterns).expect("a Secret is far smaller than the automaton's limit")
        });
        let mut spans: Vec<_> = finder.find_overlapping_iter(text.as_str()).map(|found| found.range()).collect();
        if spans.is_empty() {
            return;
        }
        spans.sort_by_key(|span| span.start);
        let (mut masked, mut done) = (String::new(), 0);
        for span in spans {
            if span.start >= done {
                masked.extend([&text[done..span.start], STAND_IN]);
            }
            done = done.max(span.end);
        }
        *text = masked + &text[done..];
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn add(&mut self, secret: &str) {
        let pieces = secret.lines().map(str::trim).chain([secret.trim(), secret]);
        self.patterns.extend(pieces.filter(|piece| piece.chars().count() >= MIN_CHARACTERS).flat_map(spellings));
        self.finder = None;
    }
}

fn spellings(text: &str) -> [String; 7] {
    let quoted = serde_json::Value::from(text).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let ruby = json.replace("#{", "\\#{").replace("#$", "\\#$").replace("#@", "\\#@");
    let single_quoted = text.replace('\'', "\\'");
    let escaped = text.replace('\\', "\\\\").replace('\'', "\\'");
    [
        text.to_owned(),
        json.to_owned(),
        json.replace('$', "\\$"),
        ruby,
        single_quoted,
        escaped,
        BASE64_STANDARD.encode(text),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_secrets_however_they_are_quoted() {
        for (secrets, text, expected) in [
            (&["hunter2-hunter2\n"][..], "got 'hunter2-hunter2'", "got '[secret]'"),
            (&["short"], "short stays", "short stays"),
            (&["abcdefgh12", "efgh12345678"], "<abcdefgh12345678>", "<[secret]>"),
            (&["first line\nsecond line"], "+first line\n+second line", "+[secret]\n+[secret]"),
            (&["a: 1\nb: 2\n"], r#"got "a: 1\nb: 2\n""#, r#"got "[secret]""#),
            (&[r#"pa"ss\wo#$rd"#], r#""pa\"ss\\wo\#$rd""#, r#""[secret]""#),
            (&["it's $ecret"], r#"'it\'s $ecret' "it's \$ecret""#, r#"'[secret]' "[secret]""#),
            (&["pässwörd"], "é pässwörd é", "é [secret] é"),
            (&["password"], "cGFzc3dvcmQ=", "[secret]"),
            (&[], "nothing", "nothing"),
        ] {
            let mut text = text.to_owned();
            Mask::new(secrets.iter().map(|secret| secret.to_string())).apply(&mut text);
            assert_eq!(text, expected);
        }
    }
}

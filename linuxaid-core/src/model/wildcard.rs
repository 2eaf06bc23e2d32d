//! The `*` and `?` patterns of OpenSSH's files.

/// Whether `text` fits `pattern`, in which `*` is any run of characters and `?` is any one.
pub fn matches(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}

/// Whether one of `texts` fits one of `patterns`, and none fits a pattern that starts with `!`.
pub(crate) fn list_matches<'a>(patterns: impl IntoIterator<Item = &'a str>, texts: &[&str]) -> bool {
    let fits = |pattern: &str| texts.iter().any(|text| matches(pattern, text));
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(negated) if fits(negated) => return false,
            Some(_) => {}
            None => found |= fits(pattern),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_and_question_marks() {
        for (pattern, text, expected) in [
            ("*", "", true),
            ("*.conf", "10-a.conf", true),
            ("*.conf", "a.conf.bak", false),
            ("a*b*c", "abbcbc", true),
            ("a?c", "abc", true),
            ("a?c", "ac", false),
            ("[git]:22", "[git]:22", true),
            ("", "a", false),
        ] {
            assert_eq!(matches(pattern, text), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn a_negation_wins_and_never_matches_alone() {
        assert!(list_matches(["*", "!bob"], &["alice"]));
        assert!(!list_matches(["*", "!bob"], &["alice", "bob"]));
        assert!(!list_matches(["!bob"], &["alice"]));
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn it_agrees_with_trying_every_way(pattern in "[ab*?]{0,7}", text in "[ab]{0,7}") {
            fn fits(pattern: &[u8], text: &[u8]) -> bool {
                match pattern {
                    [] => text.is_empty(),
                    [b'*', rest @ ..] => (0..=text.len()).any(|taken| fits(rest, &text[taken..])),
                    [one, rest @ ..] => text.first().is_some_and(|it| one == it || *one == b'?') && fits(rest, &text[1..]),
                }
            }
            assert_eq!(matches(&pattern, &text), fits(pattern.as_bytes(), text.as_bytes()));
        }
    }
}

//! The `*` and `?` patterns of OpenSSH's files.

/// Whether `text` fits `pattern`, in which `*` is any run of characters and `?` is any one.
pub fn matches(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}

/// Whether a file's name fits a pattern that may also have classes, such as `[0-9]` and `[!a]`.
pub(crate) fn glob_matches(mut pattern: &str, name: &str) -> bool {
    let name: Vec<char> = name.chars().collect();
    // How many characters of the name the pattern so far can stand for.
    let mut lengths = vec![0];
    while let Some(first) = pattern.chars().next() {
        pattern = &pattern[first.len_utf8()..];
        let class = if first == '[' { take_class(&mut pattern) } else { None };
        let fits = |next: &char| class.as_ref().map_or(first == '?' || first == *next, |holds| holds(*next));
        lengths = match lengths.first() {
            Some(&shortest) if first == '*' => (shortest..=name.len()).collect(),
            _ => lengths.into_iter().filter(|&at| name.get(at).is_some_and(fits)).map(|at| at + 1).collect(),
        };
    }
    lengths.contains(&name.len())
}

/// Takes a class, up to its `]`, off the start of `pattern`.
fn take_class(pattern: &mut &str) -> Option<impl Fn(char) -> bool + use<>> {
    let (is_negated, rest) = pattern.strip_prefix(['!', '^']).map_or((false, *pattern), |rest| (true, rest));
    let (end, _) = rest.char_indices().skip(1).find(|(_, character)| *character == ']')?;
    let (mut members, mut ranges) = (&Vec::from_iter(rest[..end].chars())[..], Vec::new());
    while let [low, '-', high, more @ ..] | [low @ high, more @ ..] = members {
        ranges.push(*low..=*high);
        members = more;
    }
    *pattern = &rest[end + 1..];
    Some(move |character| ranges.iter().any(|range| range.contains(&character)) != is_negated)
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
    fn classes_in_the_names_of_files() {
        for (pattern, expected) in [("[0-9][0-9]-*", true), ("[!1]*", false), ("[]1]0[a-]é", true), ("[10-é", false)]
        {
            assert_eq!(glob_matches(pattern, "10-é"), expected, "{pattern}");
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
            assert_eq!(glob_matches(&pattern, &text), matches(&pattern, &text));
        }
    }
}

//! The part of Ruby that Puppetfiles are written in: calls with strings, symbols and options.

use std::{collections::BTreeMap, iter::Peekable, str::Chars};

/// A call such as `mod 'apache', git: 'https://…'`.
#[derive(Debug, Default)]
pub(super) struct Call {
    pub line: usize,
    pub name: String,
    /// Symbols keep their colon, as in `:latest`.
    pub arguments: Vec<String>,
    pub options: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    Value(String),
    Key(String),
    Comma,
    End,
}

/// Reads all calls, or gives the number of the first line that is something else.
pub(super) fn calls(text: &str) -> Result<Vec<Call>, usize> {
    let mut tokens = tokens(text)?.into_iter();
    let mut calls = Vec::new();
    while let Some((line, token)) = tokens.next() {
        let mut call = match token {
            Token::End => continue,
            Token::Word(name) => Call { line, name, ..Call::default() },
            _ => return Err(line),
        };
        loop {
            match tokens.next().ok_or(line)? {
                (_, Token::Value(value)) => call.arguments.push(value),
                (_, Token::Key(key)) => match tokens.next().ok_or(line)? {
                    (_, Token::Value(value)) => call.options.extend([(key, value)]),
                    (line, _) => return Err(line),
                },
                (line, _) => return Err(line),
            }
            match tokens.next() {
                Some((_, Token::Comma)) => {}
                Some((_, Token::End)) | None => break,
                Some((line, _)) => return Err(line),
            }
        }
        calls.push(call);
    }
    Ok(calls)
}

fn tokens(text: &str) -> Result<Vec<(usize, Token)>, usize> {
    let mut tokens: Vec<(usize, Token)> = Vec::new();
    let (mut open_brackets, mut in_comment) = (0_usize, false);
    let lines = text.lines().take_while(|text| *text != "__END__");
    for (line, text) in (1..).zip(lines) {
        if in_comment || text.starts_with("=begin") {
            in_comment = !text.starts_with("=end");
            continue;
        }
        let mut characters = text.chars().peekable();
        let mut continued = false;
        while let Some(character) = characters.next() {
            match character {
                '#' => break,
                ' ' | '\t' | '\r' => {}
                '\\' => continued = true,
                '(' | '{' => open_brackets += 1,
                ')' | '}' => {
                    open_brackets = open_brackets.checked_sub(1).ok_or(line)?;
                    tokens.pop_if(|(_, token)| *token == Token::Comma);
                }
                ',' => tokens.push((line, Token::Comma)),
                ';' => tokens.push((line, Token::End)),
                '\'' | '"' => tokens.push((line, Token::Value(string(character, &mut characters).ok_or(line)?))),
                '=' if characters.next_if_eq(&'>').is_some() => match tokens.pop() {
                    Some((_, Token::Value(key))) => tokens.push((line, Token::Key(key.trim_start_matches(':').into()))),
                    _ => return Err(line),
                },
                ':' | 'a'..='z' => {
                    let mut word = String::from(character);
                    word.extend(std::iter::from_fn(|| characters.next_if(|c| c.is_ascii_alphanumeric() || *c == '_')));
                    let token = if characters.next_if_eq(&':').is_some() {
                        Token::Key(word)
                    } else if character == ':' || word == "true" || word == "false" {
                        Token::Value(word)
                    } else {
                        Token::Word(word)
                    };
                    tokens.push((line, token));
                }
                _ => return Err(line),
            }
        }
        let awaits_more = matches!(tokens.last(), Some((_, Token::Comma | Token::Key(_))));
        if open_brackets == 0 && !continued && !awaits_more {
            tokens.push((line, Token::End));
        }
    }
    Ok(tokens)
}

/// The rest of a string. One with an escape or an interpolation would need Ruby.
fn string(quote: char, characters: &mut Peekable<Chars<'_>>) -> Option<String> {
    let text: String = std::iter::from_fn(|| characters.next_if(|&character| character != quote)).collect();
    characters.next()?;
    (!text.contains('\\') && (quote == '\'' || !text.contains("#{"))).then_some(text)
}

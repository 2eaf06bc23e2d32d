//! The keys on a command line. They are read here and not by clap, whose errors quote what they refuse.

use std::{io, path::Path};

use linuxaid_core::limits;
use linuxaid_core::ssh_key::InvalidKey;
use linuxaid_core::view::revocation::{InvalidKeys, KeyName};

use crate::plugin::{error::Error, values};

/// The keys of all arguments, each of which is a key, a fingerprint, or a file of those.
pub fn read(arguments: &[String]) -> Result<Vec<KeyName>, Error> {
    let mut names = Vec::new();
    for (number, argument) in (1..).zip(arguments) {
        let is_file = argument == "-" || Path::new(argument).exists();
        names.extend(if is_file { read_file(argument)? } else { read_text(number, argument)? });
    }
    Ok(names)
}

fn read_text(number: usize, text: &str) -> Result<Vec<KeyName>, Error> {
    KeyName::parse_all(text).or_else(|why| match why {
        // No part of a private key's base64 has a dot.
        InvalidKeys::Line(1, InvalidKey::NotAKey) if text.contains('.') && !text.contains(['\n', '@']) => {
            read_file(text)
        }
        InvalidKeys::Line(1, InvalidKey::NotAKey) => Err(Error::NeitherKeyNorFile(number)),
        why => Err(Error::InvalidKeys(format!("argument {number}"), why)),
    })
}

fn read_file(path: &str) -> Result<Vec<KeyName>, Error> {
    let unreadable = |cause| Error::File { path: path.into(), cause };
    let content = values::content(Path::new(path)).map_err(unreadable)?;
    if content.len() > limits::VALUES_BYTES {
        return Err(unreadable(io::ErrorKind::FileTooLarge.into()));
    }
    // It follows a byte order mark, such as that of PowerShell's UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(&content);
    KeyName::parse_all(&text).map_err(|why| Error::InvalidKeys(path.to_owned(), why))
}

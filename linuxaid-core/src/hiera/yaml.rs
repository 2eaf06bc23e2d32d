//! YAML as Helm reads it, within our limits.
//!
//! Helm speaks its own dialect of YAML 1.1, so values are built here from the parser's events and not by serde.

mod scalar;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput};

use crate::model::limits;

/// What a file holds.
#[derive(Default)]
pub(crate) struct File {
    /// Its documents, but for empty ones.
    pub documents: Vec<Map<String, Value>>,
    /// Keys that stand twice in one map, with the line of the second, which wins.
    pub duplicates: Vec<(usize, String)>,
}

/// Why a file cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Unreadable {
    /// The line and the cause. Quotes nothing of the file.
    pub message: String,
    /// The parser's own words, which may quote the file.
    pub detail: Option<String>,
}

/// How much more the files that share it may expand to.
pub(crate) struct Budget {
    entries: usize,
    bytes: usize,
    max_bytes: usize,
}

impl Budget {
    pub fn new(max_bytes: usize) -> Self {
        Self { entries: 0, bytes: 0, max_bytes }
    }
}

/// Reads a file whose documents are maps.
pub(crate) fn read(bytes: &[u8], budget: &mut Budget) -> Result<File, Unreadable> {
    if bytes.len() > budget.max_bytes {
        return Err(Unreadable { message: format!("it is larger than {} bytes", budget.max_bytes), detail: None });
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        at_line(line, "this is not UTF-8; save the file as UTF-8")
    })?;
    read_text(text, budget).map_err(|mut unreadable| {
        // Text that was copied from a web page or a chat looks right, so the line alone would not help.
        if let Some(index) = text.lines().position(|line| line.contains('\u{a0}')) {
            unreadable.message += &format!(" (line {} has a no-break space, which is no space to YAML)", index + 1);
        }
        unreadable
    })
}

fn read_text(text: &str, budget: &mut Budget) -> Result<File, Unreadable> {
    let parser = Parser::new_from_str(text);
    let mut reader = Reader { parser, line: 1, budget, deepest: 0, anchors: BTreeMap::new(), file: File::default() };
    while let Some(event) = reader.next()? {
        let line = reader.line;
        match reader.value(event, 0)? {
            Value::Object(document) => reader.file.documents.push(document),
            Value::Null => {}
            _ => return Err(at_line(line, "expected `key: value` lines")),
        }
    }
    Ok(reader.file)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    budget: &'a mut Budget,
    /// The greatest depth reached within the value being read.
    deepest: usize,
    anchors: BTreeMap<usize, Anchored>,
    file: File,
}

struct Anchored {
    value: Value,
    entries: usize,
    bytes: usize,
    height: usize,
}

impl<'a> Reader<'a> {
    /// The next event that starts a value; none at the end of a map, a list or the file.
    fn next(&mut self) -> Result<Option<Event<'a>>, Unreadable> {
        while let Some(parsed) = self.parser.next_event() {
            let (event, span) = parsed.map_err(|error| Unreadable {
                detail: Some(error.info()),
                ..at_line(error.marker().line(), "this is not valid YAML")
            })?;
            self.line = span.start.line();
            match event {
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => break,
                _ if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Unreadable> {
        if let Some(id) = event.alias_id() {
            let anchored = self.anchors.get(&id).ok_or_else(|| self.refuse("an alias stands inside its own anchor"))?;
            self.spend(anchored.entries, anchored.bytes, depth + anchored.height)?;
            return Ok(self.anchors[&id].value.clone());
        }
        let (entries, bytes, deepest) = (self.budget.entries, self.budget.bytes, std::mem::take(&mut self.deepest));
        self.spend(1, event.scalar().map_or(0, |(text, _)| text.len()), depth)?;
        let value = match event.scalar() {
            Some((text, style)) => scalar::resolve(text, style, event.tag()).map_err(|cause| self.refuse(cause))?,
            None if matches!(event, Event::MappingStart { .. }) => self.map(depth + 1)?.into(),
            None => self.list(depth + 1)?.into(),
        };
        if let Some(id) = event.anchor_id() {
            let (entries, bytes) = (self.budget.entries - entries, self.budget.bytes - bytes);
            // The copy takes memory too.
            self.spend(entries, bytes, depth)?;
            self.anchors.insert(id, Anchored { value: value.clone(), entries, bytes, height: self.deepest - depth });
        }
        self.deepest = self.deepest.max(deepest);
        Ok(value)
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Value>, Unreadable> {
        let mut list = Vec::new();
        while let Some(event) = self.next()? {
            list.push(self.value(event, depth)?);
        }
        Ok(list)
    }

    fn map(&mut self, depth: usize) -> Result<Map<String, Value>, Unreadable> {
        let mut map = Map::new();
        let mut written = BTreeSet::new();
        while let Some(event) = self.next()? {
            let line = self.line;
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = scalar::key(self.value(event, depth)?).map_err(|cause| at_line(line, cause))?;
            // A key and its value are one entry.
            self.budget.entries -= 1;
            let event = self.next()?.ok_or_else(|| self.refuse("a key has no value"))?;
            let value = self.value(event, depth)?;
            if merges {
                merge(&mut map, value).map_err(|cause| at_line(line, cause))?;
                continue;
            }
            if !written.insert(key.clone()) {
                self.file.duplicates.push((line, key.clone()));
            }
            map.insert(key, value);
        }
        Ok(map)
    }

    fn spend(&mut self, entries: usize, bytes: usize, depth: usize) -> Result<(), Unreadable> {
        self.budget.entries += entries;
        self.budget.bytes += bytes;
        self.deepest = self.deepest.max(depth);
        if depth > limits::DEPTH {
            Err(self.refuse(&format!("maps and lists nest deeper than {}", limits::DEPTH)))
        } else if self.budget.entries > limits::ENTRIES {
            Err(self.refuse(&format!("there are more than {} entries, with aliases expanded", limits::ENTRIES)))
        } else if self.budget.bytes > self.budget.max_bytes {
            Err(self.refuse(&format!("there are more than {} bytes, with aliases expanded", self.budget.max_bytes)))
        } else {
            Ok(())
        }
    }

    fn refuse(&self, cause: &str) -> Unreadable {
        at_line(self.line, cause)
    }
}

/// Applies `<<`. As in Helm and Puppet, it overrides the keys above it, and the first of several maps wins.
fn merge(map: &mut Map<String, Value>, merged: Value) -> Result<(), &'static str> {
    let sources = if let Value::Array(sources) = merged { sources } else { vec![merged] };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return Err("`<<` takes a map or a list of maps") };
        map.extend(source);
    }
    Ok(())
}

fn at_line(line: usize, cause: &str) -> Unreadable {
    Unreadable { message: format!("line {line}: {cause}"), detail: None }
}

//! Small files of JSON that only root can read.

use serde::{Serialize, de::DeserializeOwned};

use crate::ports::host::{FileError, HostFile, NodeHost, ROOT};

/// None if the file is missing or is not such a value.
pub async fn load<T: DeserializeOwned>(host: &dyn NodeHost, path: &str) -> Result<Option<T>, FileError> {
    Ok(host.read(path, ROOT).await?.and_then(|file| serde_json::from_slice(&file.content).ok()))
}

pub async fn store(host: &dyn NodeHost, path: &str, value: &impl Serialize) -> Result<(), FileError> {
    host.write(path, &HostFile::private(serde_json::to_vec(value).expect("maps have string keys"))).await
}

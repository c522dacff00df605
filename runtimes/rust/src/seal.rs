//! A native file ends with its description, that one's length, the SHA-256 of all before, and a mark.

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::description::Description;
use crate::error::Cause;

const ABI: i64 = 1;
const UNSEALED: &str =
    "it has no gbdtlr metadata: it was cut or stripped, or is not from gbdtlr-export";
const ALTERED: &str = "it was altered or damaged: its checksum does not match";

#[derive(Deserialize)]
struct Build {
    abi: i64,
    #[serde(default)]
    target: String,
}

/// The file's description, if it is safe to load here.
pub(crate) fn check(content: &[u8]) -> Result<Description, Cause> {
    if !content.starts_with(b"\x7fELF") {
        return Err("it is not a native file; write one with to_native".into());
    }
    let sealed = content.strip_suffix(b"GBDTLRSO").ok_or(UNSEALED)?;
    let (hashed, digest) = sealed.split_last_chunk::<32>().ok_or(UNSEALED)?;
    if Sha256::digest(hashed)[..] != digest[..] {
        return Err(ALTERED.into());
    }
    let (described, length) = hashed.split_last_chunk().ok_or(ALTERED)?;
    let start = described.len().checked_sub(u64::from_le_bytes(*length).try_into()?);
    let metadata = &described[start.ok_or(ALTERED)?..];

    let Build { abi, target } = serde_json::from_slice(metadata)?;
    let here = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
    if abi != ABI {
        return Err(format!("its interface has version {abi}; upgrade this crate").into());
    }
    if target != here {
        return Err(format!("it was built for {target}, and this is {here}").into());
    }
    Ok(serde_json::from_slice(metadata)?)
}

//! `mpitask save`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use mpitask_client::{JobSource, Purpose, saved};

use crate::{DONE, FAILED, note, notes};

pub fn run(source: &mut dyn JobSource, path: &Path) -> Result<u8> {
    saved::check(path)?;
    let (snapshot, symbols) = source.read(Purpose::Save)?;
    if snapshot.nodes.is_empty() {
        if let Some(passed_over) = notes::passed_over(&snapshot) {
            bail!("nothing is saved: {passed_over}");
        }
        ensure!(!path.exists(), "there is no job to save, so {} is left as it is", path.display());
        note("there is no job to save");
    }
    saved::write(&snapshot, &symbols, path)?;
    notes::about(&snapshot, &[]).iter().for_each(note);
    Ok(if snapshot.is_complete() { DONE } else { FAILED })
}

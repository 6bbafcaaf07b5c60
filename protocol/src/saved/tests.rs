//! The fixtures were written by earlier builds, and must never change.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Kept, Saved};
use crate::level::Level;
use crate::stack::{Refusal, Trace};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/saved").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

/// A field that the format gained after `old` was written may be in `new`, if it says nothing.
fn assert_whole(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in old {
                let path = format!("{path}.{key}");
                assert_whole(value, new.get(key).unwrap_or_else(|| panic!("{path} is lost")), &path);
            }
            for (key, value) in new.iter().filter(|(key, _)| !old.contains_key(*key)) {
                assert!(is_blank(value), "{path}.{key} has become {value}");
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            assert_eq!(old.len(), new.len(), "{path}");
            old.iter().zip(new).for_each(|(old, new)| assert_whole(old, new, path));
        }
        (Value::Array(_), Value::String(text)) => assert_eq!(*old, Value::from(text.as_bytes()), "{path}"),
        _ if path == ".format" => assert_eq!(*new, super::FORMAT),
        // Reading a decimal may change its last bit.
        (Value::Number(old), Value::Number(new)) if old.is_f64() => {
            let (old, new) = (old.as_f64().unwrap(), new.as_f64().unwrap());
            assert!((old - new).abs() <= old.abs() * 1e-15, "{path} was {old} and is {new}");
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        _ => value.is_null() || *value == false || *value == 0,
    }
}

fn assert_round_trip<T: Serialize + DeserializeOwned>(old: &str) {
    let new = serde_json::to_string(&serde_json::from_str::<T>(old).unwrap()).unwrap();
    assert_whole(&serde_json::from_str(old).unwrap(), &serde_json::from_str(&new).unwrap(), "");
}

#[test]
fn saved_files_are_written_again_whole() {
    for name in ["format-1.json", "format-1-stacks.json", "format-1-every-variant.json"] {
        assert_round_trip::<Saved>(&text(name));
    }
}

#[test]
fn what_the_format_has_gained_since_the_fixtures_is_written_again_whole() {
    let mut file = text("format-1-every-variant.json");
    for (old, new) in [
        (r#""op":"MPI_SUM""#, r#""op":"MPI_SUM","kibibytes":64"#),
        (r#""detail":"MayReturn""#, r#""detail":{"Partitions":4}"#),
        (r#""starts":3"#, r#""starts":3,"one_sided":{"unflushed":8,"largest_epoch":16}"#),
    ] {
        assert!(file.contains(old), "{old}");
        file = file.replace(old, new);
    }
    assert_round_trip::<Saved>(&file);
}

#[test]
fn a_kept_crash_is_written_again_whole() {
    let file = File::open(fixture("format-1-kept/crashes/e1a94691/node1@mpitask-477bb1f27d38950e.gz")).unwrap();
    let mut text = String::new();
    GzDecoder::new(file).read_to_string(&mut text).unwrap();
    assert_round_trip::<Kept>(&text);
}

#[test]
fn a_refusal_that_no_daemon_gives_any_more_is_still_read() {
    let old = text("format-1-every-variant.json").replace(r#""Refused":"Busy""#, r#""Refused":"Unsupported""#);
    let saved: Saved = serde_json::from_str(&old).unwrap();
    let mut traces = saved.nodes[0].snapshot.processes.iter().flat_map(|process| &process.trace);
    assert!(traces.any(|trace| matches!(&**trace, Trace::Refused(Refusal::Failed(why)) if why.contains("no stacks"))));
}

#[test]
fn a_job_that_was_read_in_part_is_not_written() {
    let mut saved: Saved = serde_json::from_str(&text("format-1.json")).unwrap();
    saved.nodes.to_mut()[0].snapshot.level = Level::Waits;
    assert!(serde_json::to_string(&saved).is_err());
    assert!(serde_json::to_string(&Kept(Cow::Borrowed(&saved.nodes[0].snapshot))).is_err());
}

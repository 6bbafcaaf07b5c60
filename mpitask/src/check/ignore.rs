//! `--ignore`.

use std::collections::BTreeSet;
use std::str::FromStr;

use mpitask_analysis::CallRef;
use mpitask_analysis::sources::Sources;
use mpitask_analysis::stacks::OwnFrame;
use mpitask_analysis::why::FindingKind::{self, *};
use mpitask_analysis::why::{Finding, makers, violations};
use mpitask_client::ClusterSnapshot;
use mpitask_protocol::ids::Gps;
use mpitask_report::text::join;
use regex::Regex;

const KINDS: [FindingKind; 8] = [
    NeedsBuffering,
    TypeMismatch,
    CollectiveMismatch,
    BufferConflict,
    UnreceivedMessage,
    UnfinishedRequest,
    LockHeld,
    Leak,
];

#[derive(Clone)]
pub struct Ignored {
    kind: FindingKind,
    pattern: Regex,
    /// The longest part of the pattern that a rank can look for in a file's name.
    literal: String,
}

impl FromStr for Ignored {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, pattern) = text.split_once(':').unwrap_or((text, ""));
        let kind = KINDS.into_iter().find(|kind| <&str>::from(*kind) == name);
        let kind = kind.ok_or_else(|| format!("KIND is one of {}", join(KINDS.map(<&str>::from), ", ")))?;
        let literal = pattern.split(['*', ':']).max_by_key(|part| part.len()).unwrap_or_default().to_owned();
        let pattern =
            Regex::new(&join(pattern.split('*').map(regex::escape), ".*")).map_err(|_| "PATTERN is too long")?;
        Ok(Self { kind, pattern, literal })
    }
}

impl Ignored {
    fn takes(&self, finding: &Finding, sources: &dyn Sources) -> bool {
        let names = |call @ CallRef { at, .. }: &CallRef| {
            let (source, via) =
                (sources.source(at.books(), call.call.site), OwnFrame::behind(call, sources).and_then(|own| own.via));
            let line = source.file.map(|file| format!("{file}:{}", source.line.unwrap_or(0)));
            [line, source.function, via, Some(call.call.function.name().to_owned())]
        };
        let mut all = makers(&finding.calls).chain(finding.calls.iter().flat_map(names).flatten());
        finding.kind() == self.kind && all.any(|name| self.pattern.is_match(&name))
    }
}

/// The value of `MPITASK_CHECK`. Two kinds are hangs under strict execution, so to ignore them is to do without that.
pub fn setting(ignored: &[Ignored]) -> String {
    let lenient = ignored.iter().filter(|it| matches!(it.kind, NeedsBuffering | UnreceivedMessage));
    lenient.fold("1".to_owned(), |setting, it| format!("{setting}:{}", it.literal))
}

pub fn remove(ignored: &[Ignored], snapshot: &mut ClusterSnapshot, sources: &dyn Sources) {
    let system = snapshot.system();
    let findings =
        system.jobs.iter().flat_map(violations).filter(|finding| ignored.iter().any(|it| it.takes(finding, sources)));
    let unwanted: BTreeSet<(Gps, usize)> =
        findings.filter_map(|finding| finding.tally).flat_map(|tally| tally.violations).collect();
    drop(system);
    for (gps, process) in snapshot.processes_mut() {
        let mut positions = 0..;
        process
            .books
            .violations
            .retain(|_| positions.next().is_some_and(|position| !unwanted.contains(&(gps, position))));
    }
}

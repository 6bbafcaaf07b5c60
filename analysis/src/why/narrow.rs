//! Leaves of a diagnosis what concerns some ranks.

use rustc_hash::FxHashSet;

use super::cause::FindingKind;
use super::diagnosis::Diagnosis;
use crate::process::Located;

impl Diagnosis<'_> {
    /// Keeps the findings that the selected ranks are part of or held up by. The verdict stays the job's.
    pub fn narrow(&mut self, is_selected: impl Fn(&Located) -> bool) {
        self.unmonitored.retain(&is_selected);
        let has_selected = |position: &usize| self.groups[*position].members.iter().any(&is_selected);
        let (mut open, mut reached): (Vec<usize>, _) =
            ((0..self.groups.len()).filter(has_selected).collect(), FxHashSet::default());
        while let Some(position) = open.pop() {
            if reached.insert(position) {
                open.extend(&self.groups[position].waits_for);
            }
        }
        let members = reached.iter().flat_map(|position| &self.groups[*position].members);
        let concerned: FxHashSet<_> = members.map(Located::rank_ref).collect();
        self.findings.retain_mut(|finding| {
            let is_cited = finding.calls.iter().any(|site| is_selected(&site.at));
            // One side of a mismatch says nothing without the other.
            if is_cited && finding.culprits.len() > 2 {
                finding.calls.retain(|site| is_selected(&site.at));
            }
            is_cited
                || finding.kind() == FindingKind::NodeSilent
                || finding.culprits.iter().any(|rank| concerned.contains(rank))
        });
        for (position, group) in self.groups.iter_mut().enumerate() {
            group.is_shown = reached.contains(&position);
            if group.members.iter().any(&is_selected) && !group.is_cause {
                group.members.retain(&is_selected);
            }
        }
    }
}

//! The line to show for a call: the user's own, where a library has made the call and a stack tells from where.

use mpitask_analysis::sources::Sources;
use mpitask_analysis::stacks::OwnFrame;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::RankGroup;
use mpitask_analysis::{CallRef, Located};
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::Activity;

use crate::labels::{SourceLabels, note_label};
use crate::rank_phrase::RankPhrase;

/// The place to show for calls that were made at one site.
pub struct CallSite<'a> {
    pub at: Located<'a>,
    pub site: Site,
    /// Such as `in H5Dwrite`, and whose place it is if not of all.
    pub remark: Option<String>,
}

impl<'a> CallSite<'a> {
    /// `first` is among `all`.
    pub fn of(first: CallRef<'a>, all: impl IntoIterator<Item = CallRef<'a>>, sources: &dyn Sources) -> Self {
        let mut count = 0;
        let all = all.into_iter().inspect(|_| count += 1);
        let known: Vec<_> =
            all.filter_map(|call_ref| Some((call_ref, OwnFrame::behind(&call_ref, sources)?))).collect();
        let Some((call_ref, own)) = known.first() else {
            return Self {
                at: first.at,
                site: first.call.site,
                remark: first.note.map(|note| note_label(note).to_owned()),
            };
        };
        let place = call_ref.at.module_offset(own.step.site);
        let is_there = |(it, own): &&(CallRef, OwnFrame)| it.at.module_offset(own.step.site) == place;
        let there: Vec<Located> = known.iter().filter(is_there).map(|(call_ref, _)| call_ref.at).collect();
        let mut current = call_ref.at.books().current_calls();
        let is_polling = call_ref.at.books().threads.iter().any(|it| matches!(*it.activity, Activity::Polling { .. }));
        let is_recorded = call_ref.at.books().path_of(call_ref.call).is_some();
        let is_polling = is_polling && !is_recorded;
        let is_earlier = !is_recorded && !current.any(|call| call.function == call_ref.call.function);
        let remarks = [
            call_ref.note.map(|note| note_label(note).to_owned()),
            (is_polling || is_earlier)
                .then(|| if is_polling { "polled in this loop" } else { "awaited here" }.to_owned()),
            own.via.as_ref().filter(|_| !is_polling).map(|via| format!("in {}", printable(via))),
            (there.len() < count).then(|| format!("seen on {}", RankPhrase::of(there))),
        ];
        let remark = Some(remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty());
        Self { at: call_ref.at, site: own.step.site, remark }
    }

    /// Where the members of `group` are. `None` if they are in various calls.
    pub fn of_group(group: &RankGroup<'a>, sources: &dyn Sources) -> Option<Self> {
        let first = CallRef { note: None, ..group.call? };
        Some(Self::of(first, group.members.iter().copied().filter_map(CallRef::latest), sources))
    }

    /// Such as `write.py:12, in H5Dwrite`.
    pub fn text(&self, sources: &dyn Sources) -> String {
        let remark = self.remark.as_ref().map(|remark| format!(", {remark}"));
        sources.location(self.at.books(), self.site) + &remark.unwrap_or_default()
    }
}

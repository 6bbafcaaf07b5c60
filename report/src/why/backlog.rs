//! Messages that were sent and not received, in words.

use mpitask_analysis::why::{Backlog, Mismatch};
use mpitask_analysis::{Job, Unreceived};

use super::rows::CallRow;
use crate::rank_phrase::RankPhrase;
use crate::text::counted;

pub struct BacklogText<'a> {
    pub messages: Vec<Unreceived<'a>>,
    /// Such as `2 messages from rank 0 to rank 1`.
    pub title: String,
    /// `None` if the senders no longer remember the call.
    pub send: Option<CallRow<'a>>,
    /// The receives that the messages nearly match, and a sentence on the difference.
    pub near_miss: Option<(CallRow<'a>, String)>,
}

impl<'a> BacklogText<'a> {
    pub fn new(job: &Job, Backlog { messages, count, certain, sends, near_miss }: Backlog<'a>) -> Self {
        let title = format!(
            "{} from {} to {}{}",
            counted(count as usize, "message"),
            RankPhrase::of(messages.iter().map(|it| it.source.at)),
            RankPhrase::of(messages.iter().map(|it| it.destination.at)),
            if certain { "" } else { ", unless a wildcard took some" }
        );
        let near_miss = near_miss.map(|(mismatch, receives)| {
            let what = match mismatch {
                Mismatch::Tag => "tag",
                Mismatch::Comm => "communicator",
                Mismatch::Peer => "peer",
            };
            let row = CallRow::of(job, &receives);
            let sentence = format!(
                "Near miss: {} for a message that differs only in the {what}.",
                row.ranks.does("waits", "wait")
            );
            (row, sentence)
        });
        Self { messages, title, send: (!sends.is_empty()).then(|| CallRow::of(job, &sends)), near_miss }
    }

    /// What to say where there is no [`Self::send`].
    pub fn forgotten_send(&self) -> String {
        let tag = self.messages[0].tag.filter(|_| self.messages.len() == 1).map(|tag| format!("tag {tag}, "));
        format!("{}by a call that is no longer remembered", tag.unwrap_or_default())
    }
}

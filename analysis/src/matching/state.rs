//! How far an unfinished call has got.

/// Whether one half of an unfinished call has met its partner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchState {
    Unmatched,
    /// The state depends on what a wildcard took, or on the order of threads.
    Unsure,
    Matched,
}

/// `None` for a half that the call lacks, or whose partner's books are not to be had.
#[derive(Clone, Copy, Debug, Default)]
pub struct MatchStates {
    pub send: Option<MatchState>,
    pub receive: Option<MatchState>,
}

impl MatchStates {
    pub fn is_matched(self) -> bool {
        self.send.or(self.receive).is_some()
            && self.send.into_iter().chain(self.receive).all(|it| it == MatchState::Matched)
    }
}

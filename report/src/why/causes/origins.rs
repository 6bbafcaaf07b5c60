//! What is said of how ranks came to their calls: through a library, a destructor or a finalizer.

use mpitask_analysis::Located;
use mpitask_analysis::stacks::Detour;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::{Finding, FindingKind};

use crate::rank_phrase::RankPhrase;
use crate::text::{capitalized, join};

/// How many of a library's functions the advice names.
const MOST_FUNCTIONS: usize = 2;

pub fn detour_sentence((detour, ranks): &(Detour, Vec<Located>)) -> String {
    let place = match detour {
        Detour::Finalizer => "in __del__, which Python runs at a different moment on each rank".to_owned(),
        Detour::Unwinding(Some(destructor)) => {
            format!("in {}, while an exception unwinds the stack", printable(destructor))
        }
        Detour::Unwinding(None) => "in a destructor, while an exception unwinds the stack".to_owned(),
        Detour::Destructor(destructor) => format!("in the destructor {}", printable(destructor)),
        Detour::ExitHandler => "in a handler that exit runs".to_owned(),
        Detour::MainThreadEnded => {
            "past the end of the script: the main thread has returned or raised an exception, and Python waits for the others"
                .to_owned()
        }
    };
    capitalized(&format!("{} {place}.", RankPhrase::of(ranks.iter().copied()).does("is", "are")))
}

/// Advice that takes the place of the cause's own, which would be about calls that the user has not written.
pub fn advice(finding: &Finding) -> Option<String> {
    use FindingKind::*;
    match &finding.detour {
        Some((Detour::Finalizer, _)) => {
            return Some("make this call explicitly, at the same point on all ranks, and not from __del__.".to_owned());
        }
        Some((Detour::Unwinding(_), _)) => {
            return Some(
                "catch the exception inside the object's scope, and call MPI_Abort or tell the other ranks.".to_owned(),
            );
        }
        Some((Detour::MainThreadEnded, _)) => {
            return Some(
                "look for a traceback in the job's output. Call Abort when the main thread fails, and stop the other threads in a `finally`."
                    .to_owned(),
            );
        }
        _ => {}
    }
    let is_about_calls = matches!(
        finding.kind(),
        TagMismatch
            | CommMismatch
            | PeerMismatch
            | Race
            | Cycle
            | MissingSend
            | MissingReceive
            | CollectiveMismatch
            | CollectiveMissing
            | RequestNotStarted
    );
    let first = finding.library_calls.first().filter(|_| is_about_calls)?;
    let hint = if first.function.starts_with("H5") {
        " In HDF5, making a group, dataset or attribute is collective."
    } else {
        ""
    };
    if finding.library_calls.len() == 1 && first.is_culprits == first.is_others {
        return Some(format!(
            "all these ranks have called {}, so look before it: for a call of that library which only some ranks made, or made with other arguments.{hint}",
            printable(&first.function)
        ));
    }
    let alike = finding.library_calls.iter().filter(|call| call.is_culprits == first.is_culprits).take(MOST_FUNCTIONS);
    let names: Vec<String> = alike.map(|call| printable(&call.function)).collect();
    let (verb, object) = if names.len() == 1 { ("is", "it") } else { ("are", "them") };
    Some(format!(
        "{} {verb} collective: make all ranks call {object}, in the same order as the library's other functions and with arguments that agree.{hint}",
        join(names, " and ")
    ))
}

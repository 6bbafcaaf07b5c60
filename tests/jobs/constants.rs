//! The shim is built without `mpi.h`, so each constant that it relies on is checked against the real one.

use std::fmt::Write;

use mpitask_protocol::abi::{self, Abi, HandleSource, PredefinedHandle};
use mpitask_protocol::collective::Op;
use mpitask_protocol::predefined::Predefined;

use crate::support::{Job, Mpi, Site, test_each_family};

/// C statements that print each constant that differs from ours.
fn checks(abi: Abi) -> String {
    let constants = abi.constants();
    let numbers = [
        ("sizeof(MPI_Comm)", constants.handle_size as i32),
        ("sizeof(MPI_Request)", constants.handle_size as i32),
        ("sizeof(MPI_Datatype)", constants.handle_size as i32),
        ("sizeof(MPI_Win)", constants.handle_size as i32),
        ("sizeof(MPI_File)", 8),
        ("sizeof(MPI_Count)", 8),
        ("sizeof(MPI_Aint)", 8),
        ("sizeof(MPI_Status)", constants.status_size as i32),
        ("__builtin_offsetof(MPI_Status, MPI_SOURCE)", 4 * constants.status_source as i32),
        ("__builtin_offsetof(MPI_Status, MPI_TAG)", 4 * constants.status_source as i32 + 4),
        ("MPI_STATUS_IGNORE", constants.status_ignore as i32),
        ("MPI_STATUSES_IGNORE", constants.status_ignore as i32),
        ("MPI_IN_PLACE", constants.in_place.into()),
        ("MPI_ERR_TRUNCATE", constants.err_truncate),
        ("MPI_LOCK_EXCLUSIVE", constants.lock_exclusive),
        ("MPI_MODE_NOSUCCEED", constants.mode_nosucceed),
        ("MPI_SUCCESS", 0),
        ("MPI_UNDEFINED", abi::UNDEFINED),
        ("MPI_ANY_SOURCE", constants.any_source),
        ("MPI_PROC_NULL", constants.proc_null),
        ("MPI_ROOT", constants.root),
        ("MPI_ANY_TAG", constants.any_tag),
        ("MPI_THREAD_MULTIPLE", constants.thread_multiple),
        ("MPI_ORDER_C", constants.order_c),
        ("MPI_DISTRIBUTE_BLOCK", constants.distribute_block),
        ("MPI_DISTRIBUTE_CYCLIC", constants.distribute_cyclic),
        ("MPI_DISTRIBUTE_DFLT_DARG", constants.default_darg),
    ];
    let handle = |handle: PredefinedHandle| match abi.handle(handle) {
        Some(HandleSource::AddressOf(symbol)) => format!("dlsym(RTLD_DEFAULT, \"{symbol}\")"),
        Some(HandleSource::Value(value)) => format!("(int){value}"),
        None => "0".to_owned(),
    };
    let handles = [
        ("MPI_COMM_WORLD", abi::COMM_WORLD),
        ("MPI_COMM_SELF", abi::COMM_SELF),
        ("MPI_COMM_NULL", abi::COMM_NULL),
        ("MPI_GROUP_NULL", abi::GROUP_NULL),
        ("MPI_REQUEST_NULL", abi::REQUEST_NULL),
        ("MPI_DATATYPE_NULL", abi::DATATYPE_NULL),
        ("MPI_ERRORS_RETURN", abi::ERRORS_RETURN),
        ("MPI_NO_OP", abi::NO_OP),
    ];
    let mut code = String::new();
    numbers.iter().for_each(|(name, ours)| writeln!(code, "SAME({name}, {ours});").unwrap());
    handles.iter().for_each(|(name, ours)| writeln!(code, "SAME({name}, {});", handle(*ours)).unwrap());
    Op::all().for_each(|op| writeln!(code, "SAME({}, {});", op.name(), handle(op.handle())).unwrap());
    // Open MPI's header refuses the bound markers, which only old binaries use.
    for datatype in Predefined::all().filter(|datatype| datatype.size() > 0) {
        let (name, ours) = (datatype.name(), handle(datatype.handle()));
        writeln!(code, "#ifdef {name}\nDATATYPE({name}, {ours}, {}, {});\n#endif", datatype.size(), datatype.extent())
            .unwrap();
    }
    code
}

test_each_family!(ours_are_those_of_the_headers, Mpi::all());
fn ours_are_those_of_the_headers(mpi: Mpi) {
    let site = Site::new();
    let family = match mpi.name.as_str() {
        "abi" => Abi::Standard,
        _ if mpi.is_open_mpi() => Abi::OpenMpi,
        _ => Abi::Mpich,
    };
    let folder = site.scratch.path();
    std::fs::write(folder.join("checks.h"), checks(family)).unwrap();
    let program = mpi.compile_with("programs/constants.c", &["-ldl", &format!("-I{}", folder.display())]);
    let reply = Job::start(site.mpiexec(&mpi, 1).arg(program)).finish();
    assert_eq!((reply.status, reply.stdout.as_str()), (Some(0), "checked\n"), "{}", reply.stderr);
}

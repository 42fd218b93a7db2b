//! Charm++. A message's envelope differs with the network layer and the build's options, so each
//! of its fields is found in a function that uses it.

use super::{Layout, arg, explore, field, offset_in, only, returned, returned_field, unknown};
use crate::elf::Binary;
use crate::expr::{Atom, Expr, Int};

pub const LAYOUT: Layout = Layout {
    value,
    sites: |_, name| unknown(name),
};

fn value(binary: &Binary, name: &str) -> Result<Expr, String> {
    match name {
        "pe" => pe(binary),
        // These take a message, which follows its envelope.
        "envelope" => envelope(binary),
        "source" => returned(binary, "CkGetSrcPe", 1).map(|it| it.cast(Int::I32)),
        "size" => size(binary),
        // These take an envelope.
        "message" => Ok(arg(0) + (arg(0) - envelope(binary)?)),
        "is_packed" => is_packed(binary),
        "handler" => handler(binary),
        // These take the number of an entry method.
        "entry_name" => name_of(
            binary,
            "CkRegisterEp",
            record(binary, "_entryTable", arg(0))?,
        ),
        "chare_name" => name_of(
            binary,
            "CkRegisterChare",
            record(binary, "_chareTable", chare_of_entry(binary)?)?,
        ),
        _ => unknown(name),
    }
}

/// A process is one PE, or in an SMP build has a thread for each.
fn pe(binary: &Binary) -> Result<Expr, String> {
    let Some(function) = ["CmiMyPe", "_Z7CmiMyPev"]
        .into_iter()
        .find(|it| binary.symbols().function(it).is_some())
    else {
        return Ok(binary.locate("_Cmi_mype")?.load(Int::I32));
    };
    returned_field(binary, function).map(|it| it.cast(Int::I32))
}

/// The first arguments with which `function` calls `callee`.
fn passed(
    binary: &Binary,
    function: &str,
    callee: &str,
) -> Result<impl Iterator<Item = Expr> + use<>, String> {
    let calls = explore(binary, function)?
        .calls
        .into_iter()
        .filter(|(name, _)| name == callee);
    Ok(calls
        .map(|(_, [first, ..])| first)
        .collect::<Vec<_>>()
        .into_iter())
}

fn envelope(binary: &Binary) -> Result<Expr, String> {
    let freed = passed(binary, "CkFreeMsg", "CmiFree")?;
    only(
        "CkFreeMsg",
        freed.filter(|it| it.offset_from(&arg(0)).is_some_and(|offset| offset < 0)),
    )
}

/// Copying `*arg0` allocates as much as the message and its envelope take.
fn size(binary: &Binary) -> Result<Expr, String> {
    let allocated = passed(binary, "CkCopyMsg", "CmiAlloc")?;
    let offset = only(
        "CkCopyMsg",
        allocated.filter_map(|it| offset_in(&it, &arg(0).load(Int::U64))),
    )?;
    Ok(field(arg(0), offset, Int::U32))
}

fn is_packed(binary: &Binary) -> Result<Expr, String> {
    const FUNCTION: &str = "_Z15CkUnpackMessagePP8envelope";
    let tests = explore(binary, FUNCTION)?.masks.into_iter();
    let (offset, mask) = only(
        FUNCTION,
        tests.filter_map(|(value, mask)| Some((offset_in(&value, &arg(0).load(Int::U64))?, mask))),
    )?;
    Ok(field(arg(0), offset, Int::unsigned(1)).and(mask))
}

/// The field that says which function a queued item is for. Receiving a message restores it.
fn handler(binary: &Binary) -> Result<Expr, String> {
    const FUNCTION: &str = "_Z15_skipCldHandlerPv";
    let places = explore(binary, FUNCTION)?
        .stores
        .into_iter()
        .map(|(place, _)| place);
    only(
        FUNCTION,
        places.filter(|it| offset_in(it, &arg(0)).is_some()),
    )
}

/// A registry is a vector of pointers, whose own first field points to them.
fn record(binary: &Binary, table: &str, index: Expr) -> Result<Expr, String> {
    Ok((binary.locate(table)?.load(Int::U64) + index * 8).load(Int::U64))
}

/// Registering stores its first argument, the name, in a new record.
fn name_of(binary: &Binary, registrar: &str, record: Expr) -> Result<Expr, String> {
    let places = explore(binary, registrar)?
        .stores
        .into_iter()
        .filter(|(_, value)| *value == arg(0));
    let in_new_record = |(place, _): (Expr, Expr)| {
        let address = place.as_load()?.1;
        address.is_opaque().then(|| {
            address
                .replace(|it| matches!(it, Atom::Opaque(_)).then(Expr::default))
                .as_constant()
        })?
    };
    Ok(field(
        record,
        only(registrar, places.filter_map(in_new_record))?.cast_signed(),
        Int::U64,
    ))
}

/// Making a group looks up the chare of its constructor, which is the second argument.
fn chare_of_entry(binary: &Binary) -> Result<Expr, String> {
    const FUNCTION: &str = "CkCreateLocalGroup";
    let constructor = record(binary, "_entryTable", arg(1).cast(Int::I32))?;
    let loads = explore(binary, FUNCTION)?.loads;
    let indexes_chares = |index: &&Expr| {
        record(binary, "_chareTable", (*index).clone().cast(Int::I32))
            .is_ok_and(|it| loads.contains(&it))
    };
    let offset = only(
        FUNCTION,
        loads
            .iter()
            .filter(indexes_chares)
            .filter_map(|it| offset_in(it, &constructor)),
    )?;
    Ok(field(
        record(binary, "_entryTable", arg(0))?,
        offset,
        Int::I32,
    ))
}

#[cfg(test)]
mod tests {
    use tracer_abi::slot::THREAD_POINTER;

    use super::*;
    use crate::testing::library;

    #[test]
    fn an_smp_build_keeps_the_pe_in_a_thread_local() {
        let binary = library(&[("CmiMyPe", "mov eax, fs:[-136]; ret")]);
        assert_eq!(
            pe(&binary),
            Ok(field(Expr::register(THREAD_POINTER), -136, Int::I32))
        );
        let binary = library(&[(
            "CmiMyPe",
            "call pthread_getspecific@plt; mov eax, [rax]; ret",
        )]);
        assert!(pe(&binary).is_err());
    }
}

//! Offsets in the kernel's own structs. Rust's BPF has no CO-RE, so the loader looks them up.

use std::os::unix::fs::MetadataExt;

use anyhow::Context;
use btf_rs::{Btf, Type};
use tracer_abi::PidNamespace;

const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

pub fn pid_namespace() -> anyhow::Result<PidNamespace> {
    let inode =
        std::fs::metadata("/proc/self/ns/pid").map_or(INITIAL_PID_NAMESPACE, |file| file.ino());
    if inode == INITIAL_PID_NAMESPACE {
        return Ok(PidNamespace::default());
    }
    let btf = load()
        .context("cannot translate thread ids into this pid namespace; trace from the host")?;
    Ok(PidNamespace {
        inode: inode as u32,
        task_to_pid: offset(&btf, "task_struct", &["thread_pid"])?,
        pid_to_numbers: offset(&btf, "pid", &["numbers"])?,
        namespace_to_inode: offset(&btf, "pid_namespace", &["ns", "inum"])?,
    })
}

pub fn thread_pointer_offset() -> anyhow::Result<u32> {
    offset(&load()?, "task_struct", &["thread", "fsbase"])
}

fn load() -> anyhow::Result<Btf> {
    Btf::from_file("/sys/kernel/btf/vmlinux")
        .ok()
        .context("the kernel has no BTF (CONFIG_DEBUG_INFO_BTF)")
}

fn offset(btf: &Btf, name: &str, path: &[&str]) -> anyhow::Result<u32> {
    let candidates = btf.resolve_types_by_name(name).unwrap_or_default();
    let found = candidates
        .iter()
        .find_map(|outer| member_offset(btf, outer, path));
    found.with_context(|| format!("the kernel's BTF has no {name}.{}", path.join(".")))
}

fn member_offset(btf: &Btf, outer: &Type, path: &[&str]) -> Option<u32> {
    let Some((wanted, rest)) = path.split_first() else {
        return Some(0);
    };
    let (Type::Struct(outer) | Type::Union(outer)) = outer else {
        return None;
    };
    outer.members.iter().find_map(|member| {
        let inner_path = match btf.resolve_name(member).unwrap_or_default() {
            name if name == *wanted => rest,
            // The members of an anonymous struct belong to the one around it.
            name if name.is_empty() => path,
            _ => return None,
        };
        let inner = btf.resolve_chained_type(member).ok()?;
        Some(member.bit_offset() / 8 + member_offset(btf, &inner, inner_path)?)
    })
}

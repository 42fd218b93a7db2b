//! Offsets in the kernel's own structs. Rust's BPF has no CO-RE, so the loader looks them up.
//!
//! The kernel describes over 100,000 types, of which a recording wants five. A parser that builds
//! them all takes longer than the rest of the tracer's start, so this one only notes where each
//! begins. A type is three words (name, kind and length, size or inner type) and then its members.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use anyhow::Context;
use aya_obj::generated as kinds;
use tracer_abi::PidNamespace;
use zerocopy::FromBytes;

const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

static KERNEL: LazyLock<Option<Btf>> =
    LazyLock::new(|| Btf::index(std::fs::read("/sys/kernel/btf/vmlinux").ok()?));

pub fn pid_namespace() -> anyhow::Result<PidNamespace> {
    let inode =
        std::fs::metadata("/proc/self/ns/pid").map_or(INITIAL_PID_NAMESPACE, |file| file.ino());
    if inode == INITIAL_PID_NAMESPACE {
        return Ok(PidNamespace::default());
    }
    kernel().context("cannot translate thread ids into this pid namespace; trace from the host")?;
    Ok(PidNamespace {
        inode: inode as u32,
        task_to_pid: offset("task_struct", &["thread_pid"])?,
        pid_to_numbers: offset("pid", &["numbers"])?,
        namespace_to_inode: offset("pid_namespace", &["ns", "inum"])?,
    })
}

pub fn thread_pointer_offset() -> anyhow::Result<u32> {
    offset("task_struct", &["thread", "fsbase"])
}

/// Where `path` leads in the struct called `name`.
pub fn offset(name: &str, path: &[&str]) -> anyhow::Result<u32> {
    let btf = kernel()?;
    let found = (btf.ids(kinds::BTF_KIND_STRUCT, name)).find_map(|id| btf.member_offset(id, path));
    found.with_context(|| format!("the kernel's BTF has no {name}.{}", path.join(".")))
}

/// The id of the type that gives a tracepoint's arguments.
pub fn tracepoint(name: &str) -> anyhow::Result<u32> {
    let typedef = format!("btf_trace_{name}");
    let found = kernel()?.ids(kinds::BTF_KIND_TYPEDEF, &typedef).next();
    found.with_context(|| format!("the kernel has no tracepoint {name}"))
}

fn kernel() -> anyhow::Result<&'static Btf> {
    KERNEL
        .as_ref()
        .context("the kernel has no BTF (CONFIG_DEBUG_INFO_BTF)")
}

struct Btf {
    bytes: Vec<u8>,
    /// Where each type begins. The first has id 1.
    types: Vec<u32>,
    /// The kind, the name and the id of each struct and typedef, which are few among all types.
    named: Vec<(u32, u32, u32)>,
    strings: usize,
}

struct Type {
    name: u32,
    kind: u32,
    members: usize,
}

impl Btf {
    fn index(bytes: Vec<u8>) -> Option<Self> {
        let [_, header, types, types_len, strings] = words(&bytes, 0)?.map(|word| word as usize);
        let (mut at, end) = (header + types, header + types + types_len);
        let (mut starts, mut named) = (Vec::new(), Vec::new());
        while at < end {
            let found = Type::at(&bytes, at)?;
            starts.push(at as u32);
            if matches!(found.kind, kinds::BTF_KIND_STRUCT | kinds::BTF_KIND_TYPEDEF) {
                named.push((found.kind, found.name, starts.len() as u32));
            }
            at += 12 + 4 * found.more_words();
        }
        Some(Self {
            bytes,
            types: starts,
            named,
            strings: header + strings,
        })
    }

    fn ids(&self, kind: u32, name: &str) -> impl Iterator<Item = u32> {
        (self.named.iter())
            .filter(move |found| found.0 == kind && self.is_named(found.1, name))
            .map(|(_, _, id)| *id)
    }

    fn member_offset(&self, id: u32, path: &[&str]) -> Option<u32> {
        let Some((wanted, rest)) = path.split_first() else {
            return Some(0);
        };
        let at = *self.types.get((id as usize).checked_sub(1)?)? as usize;
        let outer = Type::at(&self.bytes, at)
            .filter(|outer| matches!(outer.kind, kinds::BTF_KIND_STRUCT | kinds::BTF_KIND_UNION))?;
        (1..=outer.members).find_map(|member| {
            let [name, inner, place] = words(&self.bytes, at + 12 * member)?;
            let inner_path = match name {
                // The members of an anonymous struct belong to the one around it.
                0 => path,
                _ if self.is_named(name, wanted) => rest,
                _ => return None,
            };
            // The top byte is a bit field's width.
            Some((place & 0xff_ffff) / 8 + self.member_offset(inner, inner_path)?)
        })
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        let text = self.bytes.get(self.strings + name as usize..);
        let rest = text.and_then(|text| text.strip_prefix(wanted.as_bytes()));
        rest.is_some_and(|rest| rest.starts_with(&[0]))
    }
}

impl Type {
    fn at(bytes: &[u8], at: usize) -> Option<Self> {
        let [name, info] = words(bytes, at)?;
        Some(Self {
            name,
            kind: info >> 24 & 0x7f,
            members: info as usize & 0xff_ffff,
        })
    }

    fn more_words(&self) -> usize {
        use kinds::*;

        match self.kind {
            BTF_KIND_INT | BTF_KIND_VAR | BTF_KIND_DECL_TAG => 1,
            BTF_KIND_ARRAY => 3,
            BTF_KIND_ENUM | BTF_KIND_FUNC_PROTO => 2 * self.members,
            BTF_KIND_STRUCT | BTF_KIND_UNION | BTF_KIND_DATASEC | BTF_KIND_ENUM64 => {
                3 * self.members
            }
            _ => 0,
        }
    }
}

fn words<const N: usize>(bytes: &[u8], at: usize) -> Option<[u32; N]> {
    let (words, _) = FromBytes::read_from_prefix(bytes.get(at..)?).ok()?;
    Some(words)
}

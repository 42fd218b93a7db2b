//! Describes the struct that a function returns, as far as that decides how it is returned.

use gimli::{AttributeValue, DwTag};

use super::entries::{Entry, LONGEST_CHAIN};

/// How many members are examined for one result, since a type may claim to hold itself.
const MOST_MEMBERS: usize = 1024;

/// These give another name or a qualifier to the type that they refer to.
const ALIASES: [DwTag; 4] = [
    gimli::DW_TAG_typedef,
    gimli::DW_TAG_const_type,
    gimli::DW_TAG_volatile_type,
    gimli::DW_TAG_atomic_type,
];

const STRUCTS: [DwTag; 3] = [
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_union_type,
];

pub struct ResultType {
    /// Its size, unless the class is only declared.
    pub bytes: Option<u64>,
    /// Whether C++ may move it by copying its bytes.
    pub is_trivial: bool,
    /// Whether it is what an `async fn` of Rust returns, before any of its body has run.
    pub is_future: bool,
}

impl ResultType {
    pub(super) fn of(function: &Entry<'_, '_>) -> Option<Self> {
        let result = function.chain().find_map(|entry| struct_of(&entry))?;
        let name = result.text(gimli::DW_AT_name).unwrap_or_default();
        Some(Self {
            bytes: result.number(gimli::DW_AT_byte_size),
            is_future: name.starts_with("{async_fn_env"),
            is_trivial: is_trivial(result),
        })
    }
}

/// The type of `entry`, if that is a struct under whatever name.
fn struct_of<'u, 'a>(entry: &Entry<'u, 'a>) -> Option<Entry<'u, 'a>> {
    let has_tag =
        |entry: &Entry<'_, '_>, tags: &[DwTag]| entry.tag().is_some_and(|tag| tags.contains(&tag));
    let type_of = |entry: &Entry<'u, 'a>| entry.follow(gimli::DW_AT_type);
    let mut types = std::iter::successors(type_of(entry), type_of).take(LONGEST_CHAIN);
    let plain = types.find(|entry| !has_tag(entry, &ALIASES))?;
    has_tag(&plain, &STRUCTS).then_some(plain)
}

fn is_trivial(class: Entry<'_, '_>) -> bool {
    // clang says so itself. With gcc it follows from the members of the class and of its parts.
    if let Some(AttributeValue::CallingConvention(passing)) =
        class.value(gimli::DW_AT_calling_convention)
    {
        return passing != gimli::DW_CC_pass_by_reference;
    }
    let (mut waiting, mut examined) = (vec![class], 0);
    while let Some(class) = waiting.pop() {
        // A compiler leaves out only a class whose methods are compiled elsewhere.
        if class.has(gimli::DW_AT_declaration) {
            return false;
        }
        for member in class.children().take(MOST_MEMBERS - examined) {
            examined += 1;
            if member.has(gimli::DW_AT_virtuality) || is_written_by_hand(&member, &class) {
                return false;
            }
            let is_part = matches!(
                member.tag(),
                Some(gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
            );
            if is_part && !member.has(gimli::DW_AT_declaration) {
                waiting.extend(struct_of(&member));
            }
        }
    }
    true
}

/// Whether `member` is a destructor, or a constructor that copies or moves, with code of its own.
fn is_written_by_hand(member: &Entry<'_, '_>, class: &Entry<'_, '_>) -> bool {
    let is_implicit = member.has(gimli::DW_AT_artificial)
        || member.has(gimli::DW_AT_deleted)
        || member.number(gimli::DW_AT_defaulted) == Some(gimli::DW_DEFAULTED_in_class.0.into());
    if member.tag() != Some(gimli::DW_TAG_subprogram) || is_implicit {
        return false;
    }
    let name = member.text(gimli::DW_AT_name).unwrap_or_default();
    let class_name = class.text(gimli::DW_AT_name).unwrap_or_default();
    let takes_its_like = || {
        let parameters = Vec::from_iter(member.children().take(3));
        let [_this, other] = &parameters[..] else {
            return None;
        };
        let reference = other.follow(gimli::DW_AT_type)?;
        let is_pointer = reference.tag()? == gimli::DW_TAG_pointer_type;
        Some(!is_pointer && struct_of(&reference)?.position() == class.position())
    };
    name.starts_with('~')
        || class_name.split('<').next() == Some(name) && takes_its_like() == Some(true)
}

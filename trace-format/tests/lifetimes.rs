//! Definitions stay with their image, and a loss keeps its scope, through a file.

use trace_format::definition::{End, Image, Process, Worker};
use trace_format::{Definition, Definitions, Event, Item, LossScope, Reader, Source, Writer};

fn process(command: &str) -> Definition {
    Definition::Process(Process {
        pid: 7,
        command: vec![command.into()],
        launched: true,
    })
}

fn worker(name: &str) -> Definition {
    Definition::Worker(Worker {
        pid: 7,
        name: name.into(),
        ..Worker::default()
    })
}

fn image(number: u32, process: u32) -> Definition {
    let pid = 7;
    Definition::Image(Image {
        pid,
        number,
        process,
    })
}

#[test]
fn any_chunk_that_repeats_the_definitions_gives_each_to_its_image() {
    let mut writer = Writer::new(Vec::new()).unwrap();
    let first = [process("first"), worker("a")];
    let after_exec = [image(1, 0), process("second"), worker("b")];
    let after_reuse = [image(2, 2), process("third"), worker("c")];
    for definition in [&first[..], &after_exec, &after_reuse].concat() {
        writer.define(definition);
        writer.flush(0).unwrap();
    }
    let file = writer.finish(&End::default()).unwrap();
    let chunks: Vec<_> = (Reader::new(&file[..]).unwrap())
        .filter_map(|item| match item.unwrap() {
            Item::Definitions(chunk) => Some(chunk),
            _ => None,
        })
        .collect();

    let expected = [
        (1, process("second")),
        (2, process("third")),
        (0, worker("a")),
        (1, worker("b")),
        (2, worker("c")),
    ];
    for intact in [&chunks[..], &chunks[chunks.len() - 1..]] {
        let mut definitions = Definitions::default();
        for definition in intact.concat() {
            definitions.define(definition);
        }
        let held = (definitions.iter()).map(|(image, held)| (image.number, held.clone()));
        assert_eq!(Vec::from_iter(held), expected);
    }
}

#[test]
fn a_loss_says_its_scope() {
    use LossScope::*;
    let (pid, tid, runtime) = (7, 8, "starpu");
    for scope in [Value, Thread, Process, Trace] {
        let loss = Event::lost(100, Source { pid, tid, runtime }, None, scope);
        assert_eq!(loss.loss_scope(), Some(scope));
    }
}

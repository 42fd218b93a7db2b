//! Charm++'s Projections. An input is a command, and then the `.sts` file and each log, parted by
//! zero bytes.

#![no_main]

use tracer_fuzz::{run_command, scratch, seed_commands};

const RUN: &str = "PROJECTIONS_ID\nVERSION 11.0\nPROCESSORS 2\nHOSTNAME \"n1\"\n\
    ENTRY CHARE 1 \"step(int n)\" 0 0\nENTRY CHARE 2 \"dummy_thread_ep\" 0 0\n\
    EVENT 8 work\nSTAT 1 depth\nEND\n\
    \0PROJECTIONS-RECORD 1\n6 0\n20 4 1 10 5 0 80 0 2\n2 4 1 12 5 0 80 0 0 0 0 0 9\n\
    3 0 1 15 5 0 0 9\n14 16 0\n15 18 0\n16 19 0\n17 20 0\n18 21 0\n19 22 0\n8 23\n9 24\n11 25\n\
    26 7 26\n27 4096 27\n28 28\n30 1 29\n32 30 0 1.5 0 1\n98 8 31 1 0 1\n99 8 32 1 0 1\n7 99\n\
    \0PROJECTIONS-RECORD 1\n6 0\n2 4 1 20 5 0 80 0 3 9\n1 21 2 24 0 1 0 0\n3 0 1 24 5 0 0 9\n\
    2 21 2 24 0 1 0 0 3 9\n3 0 2 26 0 1 0 9\n2 4 1 26 5 0 80 0 3 9\n13 8 29 1 1\n\
    100 8 27 2 1 0\n100 8 30 2 1 0\n3 0 1 31 5 0 0 9\n7 99\n";

libfuzzer_sys::fuzz_target!(init: seed_commands("projections", &[RUN.into()]), |input: &[u8]| {
    if let [command, files @ ..] = input {
        let folder = scratch();
        let names = ["run.sts", "run.0.log", "run.1.log", "run.2.log.gz"];
        for (name, file) in names.into_iter().zip(files.splitn(4, |&byte| byte == 0)) {
            std::fs::write(folder.join(name), file).unwrap();
        }
        run_command(*command, &folder.join(names[0]), Default::default());
    }
});

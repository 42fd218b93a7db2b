//! Profiles that are wrong, or larger than any real one.

use tracer_plan::profile::Profile;

#[test]
fn the_built_in_profiles_parse() {
    assert!(Profile::built_in().all(|profile| !profile.probes.is_empty()));
}

#[test]
fn mistakes_have_a_line_and_a_column() {
    for (lines, expected) in [
        (
            "event = \"task_begin\"",
            "p:5:9: unknown event: use one of worker,",
        ),
        ("event = \"task_ready\"", "p:3:1: `task` is missing"),
        (
            "event = \"task_end\"\ntsak = \"arg0\"",
            "p:6:1: unknown key `tsak`",
        ),
        (
            "event = \"task_end\"\ntask = \"u64[arg0 + x]\"",
            "p:6:20: unknown name `x`",
        ),
        (
            "event = \"task_end\"\ntask = \"result\"",
            "p:6:8: `result` needs at = \"exit\"",
        ),
        (
            "event = \"span\"\nname = \"str(arg0)\"",
            "p:6:9: this would be recorded as it stands",
        ),
        (
            "event = \"span\"\nname = \"é {names.k(0)}\"",
            "p:6:18: the profile has no table",
        ),
        (
            "event = \"span\"\nusdt = \"a:b\"",
            "p:3:1: a probe needs exactly one of",
        ),
        ("event = span", "p:5:9: "),
    ] {
        let text = format!("version = 1\nname = \"x\"\n[[probe]]\nfunction = \"f\"\n{lines}\n");
        for text in [text.replace('\n', "\r\n"), text] {
            let error = Profile::parse("p", &text).err().unwrap().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
    let error = Profile::parse("p", "version = 2\nnew = true")
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "p:1:11: this release reads profiles of version 1"
    );
}

/// The error for a profile whose probe ends with these lines.
fn refusal(lines: &str) -> String {
    let head = "version = 1\nname = 'x'\n[[probe]]\nfunction = 'f'\nevent = 'instant'";
    let error = Profile::parse("p", &format!("{head}\n{lines}\n")).err();
    error.expect("the profile is refused").to_string()
}

#[test]
fn every_size_count_and_depth_has_a_limit() {
    let probe = "[[probe]]\nfunction = 'f'\nevent = 'span'\n";
    let nested =
        |open: &str, close: &str, depth| format!("{}0{}", open.repeat(depth), close.repeat(depth));
    for (lines, expected) in [
        (probe.repeat(4096), "at most 4096 items"),
        (format!("when = [{}]", "1,".repeat(65)), "at most 64 items"),
        (
            format!("args = [{}]", "1,".repeat(17)),
            "at most 16 arguments",
        ),
        (
            format!("when = '{}0'", "&a + ".repeat(1000)),
            "at most 4096 bytes",
        ),
        (
            format!("binary = '{}'", "*a".repeat(3000)),
            "at most 4096 bytes",
        ),
        (
            format!("when = '{}'", nested("u8[", "]", 33)),
            "nest at most 32",
        ),
        (
            format!("when = 'arg0{}'", " & 1".repeat(33)),
            "nest at most 32",
        ),
        (
            format!("when = '{}'", nested("$f(", ")", 4)),
            "nest at most 3 ",
        ),
        (format!("when = {}", nested("[", "]", 100_000)), "recurs"),
        (format!("when = {}", nested("{a=", "}", 100_000)), "recurs"),
        (format!("{}a = 1", "a.".repeat(100_000)), "recurs"),
    ] {
        let error = refusal(&lines);
        assert!(error.contains(expected), "{}: {error}", &lines[..20]);
    }
    let long_name = Profile::parse("p", &format!("version = 1\nname = '{}'", "x".repeat(257)));
    assert!(long_name.is_err_and(|error| error.to_string().contains("at most 256 bytes")));
}

#[test]
fn lines_that_end_in_cr_alone_are_named() {
    let error = Profile::parse("p", "# A pool\rversion = 1\rname = 'x'\r")
        .err()
        .unwrap();
    assert!(
        error
            .to_string()
            .starts_with("p:1:9: the lines end in CR alone")
    );
}

#[test]
fn a_huge_file_and_a_device_are_no_profiles() {
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 40).unwrap();
    for (path, expected) in [
        (huge.path().to_str().unwrap(), "is over 4 MiB"),
        ("/dev/zero", "is not a file"),
    ] {
        let error = Profile::load(path).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

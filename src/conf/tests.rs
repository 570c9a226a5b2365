use std::io;

use std::path::Path;

use super::*;

/// Reads `/etc/slurm.conf` among `files`.
fn read(files: &[(&str, &[u8])]) -> Result<Conf, Error> {
    Conf::read_with(Path::new("/etc/slurm.conf"), &|path| {
        let file = files.iter().find(|(name, _)| Path::new("/etc").join(name) == path);
        file.map(|(_, bytes)| bytes.to_vec()).ok_or(io::ErrorKind::NotFound.into())
    })
}

fn pairs(text: &[u8]) -> Vec<String> {
    let conf = read(&[("slurm.conf", text)]).unwrap();
    let spell = |line: &Line| line.pairs.iter().map(|p| format!("{}<{}>", p.key, p.value)).collect();
    conf.lines.iter().map(spell).collect()
}

fn error(text: &[u8]) -> String {
    read(&[("slurm.conf", text)]).unwrap_err().to_string()
}

#[test]
fn comments_quotes_escapes_and_continuation() {
    assert_eq!(pairs(b"A = 1 b=\"x y\" c=\"\" # d=2\n\n#e=3\nF+=a\\#b\\\\"), ["A<1>b<x y>c<>", "F<a#b\\>"]);
    assert_eq!(pairs(b"A=1,\\ # why\n2 \\\n  B=3\\\\\nC=4"), ["A<1,2>B<3\\>", "C<4>"]);
    assert_eq!(pairs(b"A=\"x\"y B=c=d"), ["A<\"x\"y>B<c=d>"]);
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let clean = pairs(b"A=1 B=2\nC=3\n");
    assert_eq!(pairs(b"\xef\xbb\xbfA=1\t\\ \r\n B=2  \r\n# caf\xe9 \xe2\x80\x9c\r\nC=3"), clean);
}

#[test]
fn other_errors_are_named() {
    for (text, message) in [
        ("A=1\nType=“a100”".as_bytes(), "/etc/slurm.conf:2: Type holds a curly quote"),
        ("A=1\u{a0}B=2".as_bytes(), "no-break space"),
        ("NodeName=n[1–2]".as_bytes(), "long dash"),
        (b"A=1 oops", "expected Key=value, found `oops`"),
        (b"\xff\xfeA\0=\0", "UTF-16"),
        (b"A=1\rB=2\r", "carriage return"),
        (b"Include gone.conf", "slurm.conf:1: cannot include /etc/gone.conf"),
        (b"Include slurm.conf", "does a file include itself?"),
        (b"Include *.conf", "no wildcard"),
        (&vec![b'#'; MAX_BYTES + 1], "larger than 16 MiB"),
    ] {
        assert!(error(text).contains(message), "{}", error(text));
    }
    assert_eq!(pairs("Reason=\"it’s gone\"".as_bytes()), ["Reason<it’s gone>"]);
}

#[test]
fn includes_are_relative_to_the_first_file() {
    let conf = read(&[
        ("slurm.conf", b"ClusterName=Lab\ninclude d/%c.conf\nB=2"),
        ("d/lab.conf", b"\nINCLUDE more.conf # here"),
        ("more.conf", b"#\n\nB=1"),
    ])
    .unwrap();
    assert_eq!(conf.lines[1].place().to_string(), "/etc/more.conf:3");
    assert_eq!((conf.get("b"), conf.files.len()), (Some("2"), 3));
}

#[test]
fn an_include_bomb_is_refused() {
    let (top, middle) = ("Include a\n".repeat(200), "Include b\n".repeat(200));
    let error = read(&[("slurm.conf", top.as_bytes()), ("a", middle.as_bytes()), ("b", b"")]).unwrap_err();
    assert!(error.to_string().contains("more than 10000 files"), "{error}");
}

#[test]
fn spans_point_into_the_file() {
    let conf = read(&[("slurm.conf", b"#\nA=\"x y\" B=1,\\\n2 # c\r\nC=3")]).unwrap();
    let (line, file) = (&conf.lines[0], &conf.files[0].bytes);
    assert_eq!(line.bytes(), b"A=\"x y\" B=1,\\\n2 # c\r\n");
    assert_eq!(&file[line.pairs[0].span.clone()], b"x y");
    assert_eq!(&file[line.pairs[1].span.clone()], b"1,\\\n2");
    assert_eq!(conf.lines[1].number, 4);
}

#[test]
fn default_lines_add_up() {
    let text =
        b"NodeName=DEFAULT CPUs=4 Gres=gpu:1\nNodeName=a\nnodename=default cpus=8\nNodeName=b GRES=gpu:2";
    let conf = read(&[("slurm.conf", text)]).unwrap();
    let nodes: Vec<_> = conf.nodes().map(|node| (node.name, node.get("CPUs"), node.get("Gres"))).collect();
    assert_eq!(nodes, [("a", Some("4"), Some("gpu:1")), ("b", Some("8"), Some("gpu:2"))]);
    assert_eq!(conf.nodes().last().unwrap().pairs().count(), 2);
}

#[test]
fn a_fifo_is_refused_without_waiting() {
    let dir = tempfile::tempdir().unwrap();
    let fifo = dir.path().join("slurm.conf");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(Conf::read(&fifo).unwrap_err().to_string().contains("not a plain file"));
}

#[test]
fn plugstack_follows_wildcards() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("plugstack.conf");
    assert_eq!(plugstack::read(&path).unwrap(), []);
    std::fs::create_dir(dir.path().join("d")).unwrap();
    std::fs::write(&path, "include d/*.conf\ninclude none/*\nREQUIRED b.so\n").unwrap();
    std::fs::write(dir.path().join("d/a.conf"), "#\noptional /a.so x=1\ty # z\r\n").unwrap();
    let plugins = plugstack::read(&path).unwrap();
    let read: Vec<_> =
        plugins.iter().map(|p| (p.required, p.path.to_str().unwrap(), p.args.join(" "))).collect();
    assert_eq!(read, [(false, "/a.so", "x=1 y".into()), (true, "b.so", String::new())]);
}

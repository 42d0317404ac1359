from edge_tuner.machine.ssh.config_hosts import config_hosts


def test_the_hosts_come_in_order_without_patterns_or_repeats(tmp_path):
    (tmp_path / "config").write_bytes(
        b"\xef\xbb\xbfHost orin nano  # the shelf\r\n  HostName 192.0.2.7\r\n"
        b'host=pi\nHOST\t"thor" *.lab !gate pi?\n#Host old\nHost orin -x\nMatch host other\nHost "open\n'
    )
    assert config_hosts(tmp_path / "config") == ["orin", "nano", "pi", "thor"]


def test_included_files_are_read_once_each(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / ".ssh" / "more hosts").mkdir(parents=True)
    (folder.parent / "config").write_text('Host first\nInclude "more hosts/*" missing ~/own\nHost last\n')
    (folder / "b").write_text("Host b\nInclude config\n")
    (folder / "a").write_text("Host a\n")
    (folder / "a folder").mkdir()
    (tmp_path / "own").write_text("Host own\n")
    assert config_hosts() == ["first", "a", "b", "own", "last"]


def test_no_config_names_no_hosts(tmp_path):
    assert config_hosts(tmp_path / "config") == []

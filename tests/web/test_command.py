"""`tessera web`, as far as it goes before it compiles."""

import socket


def test_a_folder_with_a_page_of_its_own_is_left_alone(cli, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    done = cli("web", ".")
    assert done.returncode == 2
    assert "index.html of its own" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_port_that_is_taken_is_refused_before_anything_is_written(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("web", "site", "--serve", "--port", taken.getsockname()[1])
    assert done.returncode == 2
    assert "--port 0" in done.stderr
    assert not (tmp_path / "site").exists()

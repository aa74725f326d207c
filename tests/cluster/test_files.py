import pytest

from gateway.state.files import write_whole


def test_a_file_is_replaced_only_if_that_is_asked_for_and_no_draft_is_left(tmp_path):
    path = tmp_path / "state"
    write_whole(path, b"first", replace=False)
    with pytest.raises(FileExistsError):
        write_whole(path, b"second", replace=False)
    assert path.read_bytes() == b"first"
    write_whole(path, b"third")
    assert path.read_bytes() == b"third"
    assert list(tmp_path.iterdir()) == [path]

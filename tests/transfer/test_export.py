from shiftdesk.access.actor import OPERATOR
from shiftdesk.wiki import bulk
from tests.transfer.folders import JOB, job, results, tree, write


def add(move, name):
    move.editor.put(OPERATOR, name, JOB)
    list(bulk.put_pages(move.backend, OPERATOR, move.workspace, [(f"ops/{name}", "page")]))


def test_a_workspace_that_imported_nothing_exports_as_a_dagu_home(move):
    add(move, "new")
    move.editor.set_base(OPERATOR, "env: {A: b}\n")
    paths = ["base.yaml", "dags/new.yaml", "docs/ops/new.md"]
    assert results(move.export(move.root)) == dict.fromkeys(paths, "created")
    assert results(move.bring()) == results(move.export(move.root)) == dict.fromkeys(paths, "unchanged")


def test_what_was_made_here_goes_beside_what_was_imported(move, tmp_path):
    move.bring({"flows/a.yml": JOB, "flows/team/b.yml": JOB, "flows/new.yaml": "data: 1\n", "wiki/a.md": "a"})
    add(move, "new")
    move.editor.rename(OPERATOR, "b", "c")
    assert set(move.export(tmp_path / "out")) == {
        *("flows/a.yml", "flows/team/c.yaml", "flows/new.yaml", "flows/new-2.yaml"),
        *("wiki/a.md", "wiki/ops/new.md"),
    }
    assert (tmp_path / "out/flows/new.yaml").read_text() == "data: 1\n"


def test_a_page_that_a_workflow_reads_is_both_and_is_exported_once(move, tmp_path):
    move.bring({"job.yaml": job("cat mail.md"), "mail.md": "Hello"})
    assert move.sources.read(OPERATOR, "mail.md") == b"Hello"
    move.export(tmp_path / "out")
    assert tree(tmp_path / "out") == tree(move.root)


def test_a_different_file_is_replaced_only_on_request(move):
    move.bring({"job.yaml": JOB, "a.md": "a"})
    write(move.root, {"a.md": "mine"})
    assert results(move.export(move.root)) == {"a.md": "failed", "job.yaml": "unchanged"}
    assert (move.root / "a.md").read_text() == "mine"
    assert move.export(move.root, overwrite=True)["a.md"].result == "updated"
    assert (move.root / "a.md").read_text() == "a"


def test_nothing_is_written_through_a_link(move, tmp_path):
    move.bring({"ops/a.md": "a", "b.md": "b"})
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    write(elsewhere, {"b.md": "theirs"})
    before = tree(elsewhere)
    out.mkdir()
    (out / "ops").symlink_to(elsewhere)
    (out / "b.md").symlink_to(elsewhere / "b.md")
    assert results(move.export(out, overwrite=True)) == {"b.md": "updated", "ops/a.md": "failed"}
    assert tree(elsewhere) == before
